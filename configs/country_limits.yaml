# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic: one credit model, and a limit of its own for each country.
store: ../results

datasets:
  loans: ../data/synthetic/loans.csv

evaluations:
  default_risk:
    dataset: loans
    task: binary
    truth: outcome
    positive: defaulted
    score: p_default
    threshold: 0.25
    metrics: [roc_auc, ks, brier, prevalence]
    rules:
      - name: each country meets its limit
        expect: roc_auc >= limit
        for_each: country
        limits: {DE: 0.78, FR: 0.75, ES: 0.70, LU: 0.75}     # or the path of a CSV file
        min_rows: 200                # LU has fewer, so its check is skipped
      - name: no country is far behind
        expect: roc_auc >= overall.roc_auc - 0.02
        for_each: country
        min_rows: 200
        severity: warn
