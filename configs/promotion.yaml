# yaml-language-server: $schema=../schemas/config.schema.json
# May the candidate replace the model in production? Both scored the same rows.
store: ../results

datasets:
  tumours: ../data/breast_cancer.csv

evaluations:
  diagnosis:
    dataset: tumours
    task: binary
    truth: diagnosis
    positive: malignant
    models:
      production: {score: p_forest}
      candidate: {score: p_logistic}
    baseline: production             # rules judge every other model
    confidence: 0.95                 # an interval on each value and each difference
    metrics: [roc_auc, brier, recall, precision]
    rules:
      # Non-inferiority: the whole interval has to clear the margin. Too little data fails.
      - name: ranks no worse than production
        expect: roc_auc >= baseline.roc_auc - 0.01
        confidence: 0.95
      # 212 malignant tumours are too few to settle this one, so it warns.
      - name: finds more tumours than production
        expect: recall > baseline.recall
        confidence: 0.95
        if_inconclusive: warn
