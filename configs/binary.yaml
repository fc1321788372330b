# yaml-language-server: $schema=../schemas/config.schema.json
# Does a logistic regression find the malignant tumours?
store: ../results

datasets:
  tumours: ../data/breast_cancer.csv

evaluations:
  diagnosis:
    dataset: tumours
    task: binary
    truth: diagnosis
    positive: malignant              # required unless the labels are 0/1 or true/false
    score: p_logistic
    threshold: 0.5                   # malignant when score >= threshold
    metrics: [accuracy, precision, recall, specificity, f1, roc_auc, log_loss, cost]
    custom_metrics:                  # a missed tumour is ten times as bad as a false alarm
      cost: {formula: (10 * fn + fp) / total_weight, better: lower}
    slices:
      - {column: mean_radius, bins: [12, 15]}
    rules:
      - roc_auc >= 0.98
      - recall >= 0.93
      - precision(recall=0.97) >= 0.85     # at the best threshold that finds 97%
