# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic loans, for a scorecard's yearly review. The customers have changed, and the model holds.
store: ../results

datasets:
  recent: ../data/synthetic/credit/recent.csv
  development: ../data/synthetic/credit/development.csv

evaluations:
  stability:                         # needs no outcomes
    task: drift
    dataset: recent
    reference: development
    columns: [pd, age, income, debt_ratio, channel]
    confidence: 0.95
    slices: [{column: opened, every: 1mo}]
    rules:
      - name: the score is stable in each month
        expect: psi(column='pd') <= 0.25
        for_each: opened
        confidence: 0.95
      - name: no population shift
        expect: psi <= 0.1
        per_column: true
        severity: warn

  deciles:                           # q10/10 holds the riskiest tenth
    task: binary
    dataset: recent
    truth: defaulted
    score: pd
    threshold: 0.25
    metrics: [mean_score, prevalence, observed_over_expected]
    guards: false                    # groups has them, for the same scores
    slices: [{column: pd, quantiles: 10}]
    rules:
      - abs(observed_over_expected - 1) <= 0.15

  groups:
    task: binary
    dataset: recent
    truth: defaulted
    score: pd
    threshold: 0.25                  # from here on an application is declined
    metrics: [observed_over_expected, fpr, fnr, ece, gini, ks]
    slices: [group, channel]
    rules:
      - gini >= 0.4
      - name: calibrated in each group
        expect: abs(observed_over_expected - 1) <= 0.2
        for_each: group
      - name: good customers are declined equally often
        expect: max(fpr) - min(fpr) <= 0.05
        across: group
      - name: defaults are missed equally often
        expect: max(fnr) - min(fnr) <= 0.1
        across: group
