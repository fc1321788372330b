# yaml-language-server: $schema=../schemas/config.schema.json
# Does a logistic regression read every handwritten digit well?
store: ../results

datasets:
  digits: ../data/digits.csv

evaluations:
  digits:
    dataset: digits
    task: multiclass
    truth: digit
    scores: "p_{class}"              # p_0 to p_9; the highest is the prediction
    metrics: [accuracy, f1, log_loss, roc_auc, top_k_accuracy(k=2)]
    rules:
      - accuracy >= 0.95
      - name: no digit is left behind
        expect: recall >= 0.90
        per_class: true
