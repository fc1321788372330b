# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic: delivery times, checked each night as a new file lands in the folder:
#     metricgate run configs/nightly.yaml --as-of 2025-03-07
# `previous` is the latest earlier run on other data, and `initial` the median of the first 14.
# Until there is an earlier run, their rules only warn.
store: ../results

datasets:
  # For one day's file alone: ../data/synthetic/deliveries/${as_of}.csv
  deliveries: ../data/synthetic/deliveries/*.csv

evaluations:
  delivery_time:
    dataset: deliveries
    task: regression
    truth: minutes
    prediction: estimate
    metrics: [mae, rmse, bias]
    slices:
      - {column: ordered_at, every: 1d, timezone: Europe/Berlin}
    weak_segments:                   # search these columns and their pairs for the largest errors
      columns: [region, vehicle, distance_km]
      metric: mae
    rules:
      - mae <= 3.5
      - name: no worse than last night
        expect: mae <= 1.05 * previous.mae
      - name: no slow decay          # 4% worse each night would meet the rule above for ever
        expect: mae <= 1.10 * initial.mae
        consecutive: 3               # two bad nights only warn
      - name: no bad day
        expect: mae <= 1.2 * overall.mae
        for_each: ordered_at
        min_rows: 100
        severity: warn
