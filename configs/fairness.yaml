# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic: does a lender approve one group less often than the other?
store: ../results

datasets:
  loans:
    path: ../data/synthetic/loans.csv
    columns:                         # the right decision, in the words of the actual one
      deserved: CASE WHEN outcome = 'repaid' THEN 'approved' ELSE 'rejected' END

evaluations:
  approvals:
    dataset: loans
    task: binary
    truth: deserved
    prediction: decision
    # The four-fifths rule compares rates of the favourable outcome, so that must be `positive`.
    # Approvals of 10% and 20% are a ratio of 0.5; as rejections they would pass at 0.89.
    positive: approved
    confidence: 0.95
    metrics: [selection_rate, recall, fpr, precision]
    rules:                           # warnings here; without `severity` they stop a release
      - name: four-fifths rule
        expect: min(selection_rate) / max(selection_rate) >= 0.8
        across: group
        severity: warn
      - name: those who would repay have an equal chance
        expect: max(recall) - min(recall) <= 0.05
        across: group
        severity: warn
