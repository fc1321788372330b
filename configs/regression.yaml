# yaml-language-server: $schema=../schemas/config.schema.json
# How well does a ridge regression predict diabetes progression after a year?
store: ../results

datasets:
  patients: ../data/diabetes.csv

evaluations:
  progression:
    dataset: patients
    task: regression
    truth: progression
    prediction: predicted
    metrics: [mae, rmse, r2, adjusted_r2(features=10), bias]
    slices:
      - {column: age, bins: [40, 60]}
    rules:
      - r2 >= 0.45
      - abs(bias) <= 5               # bias is the mean of prediction minus truth
      - name: no age group has far larger errors
        expect: mae <= 1.2 * overall.mae
        for_each: age
