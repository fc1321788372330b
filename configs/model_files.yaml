# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic: the labels are in one file, and each model wrote a file of its own, in its own way.
store: ../results

datasets:
  labels: ../data/synthetic/animals/labels.csv
  old: ../data/synthetic/animals/champion.csv
  new: ../data/synthetic/animals/challenger.jsonl

evaluations:
  promotion:
    dataset: labels                  # gives the truth and the slices
    task: multiclass
    truth: animal
    key: id                          # each model must have exactly one row for each id
    classes: [cat, dog, fox]
    models:
      champion: {dataset: old, scores: "p_{class}"}
      challenger: {dataset: new, scores: probs}      # a list, in the order of `classes`
    baseline: champion
    confidence: 0.95
    metrics: [accuracy, f1, log_loss]
    slices: [light]
    rules:
      - name: more accurate than the champion
        expect: accuracy > baseline.accuracy
        confidence: 0.95
