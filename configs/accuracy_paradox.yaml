# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic: 98 of 100 patients are healthy, and the model calls everyone healthy.
# The rule passes, and the built-in guards warn that 98% accuracy is worth nothing here.
store: ../results

datasets:
  patients: ../data/synthetic/screening.csv

evaluations:
  screening:
    dataset: patients
    task: binary
    truth: condition
    positive: sick
    prediction: predicted
    metrics: [accuracy, null_error_rate, precision, recall]
    rules:
      - accuracy >= 0.95             # what would catch it: recall >= 0.8
