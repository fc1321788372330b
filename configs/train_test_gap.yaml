# yaml-language-server: $schema=../schemas/config.schema.json
# Which model has learnt its training rows by heart? The forest has, and gets a warning.
store: ../results

datasets:
  patients: ../data/diabetes_split.csv

evaluations:
  progression:
    dataset: patients
    task: regression
    truth: progression
    models:
      ridge: {prediction: ridge}
      forest: {prediction: forest}
    metrics: [r2, rmse]
    slices: [split]
    rules:
      - name: useful on unseen rows
        expect: r2 >= 0.2
        slice: {split: test}
      - name: test error is near training error
        expect: rmse <= 1.25 * slice(split='train').rmse
        slice: {split: test}
        severity: warn
