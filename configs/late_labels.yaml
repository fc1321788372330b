# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic: customers were scored a month ago, and their outcomes came later, in another file.
store: ../results

datasets:
  outcomes: ../data/synthetic/churn_outcomes.csv
  scored:
    path: ../data/synthetic/churn_scored.csv
    schema: ../schemas/churn_scored.yaml     # a data contract, checked on every row
    join:                                    # refuse the run if over 5% have no outcome yet
      - {dataset: outcomes, key: customer_id, min_coverage: 0.95}

evaluations:
  churn:
    dataset: scored
    task: binary
    truth: churned
    positive: yes
    score: p_churn
    metrics: [roc_auc, average_precision, brier, ece, lift(top=0.1)]
    slices: [plan]
    rules:
      - roc_auc >= 0.78
      - name: the riskiest tenth is worth a call
        expect: lift(top=0.1) >= 2
