# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic support tickets, each with any number of tags. Good averages hide one weak tag.
store: ../results

datasets:
  tickets: ../data/synthetic/tickets.csv

evaluations:
  tags:
    task: multilabel
    truth: tags                      # such as billing|login; an empty cell has no tag
    separator: "|"
    scores: "p_{class}"
    threshold: {billing: 0.5, login: 0.5, shipping: 0.5, refund: 0.4, security: 0.3}
    metrics:
      - f1
      - f1(average='micro')
      - f1(average='samples', empty='skip')
      - subset_accuracy
      - average_precision
    slices: [channel]
    rules:
      - f1(average='micro') >= 0.75
      - name: no tag is left behind
        expect: recall >= 0.60
        per_class: true
        severity: warn
