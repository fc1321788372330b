# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic backtests of daily sales. The new model is more accurate, and too sure of itself.
store: ../results

datasets:
  backtest: ../data/synthetic/sales_backtest.csv
  sales: ../data/synthetic/sales.csv

evaluations:
  demand:
    task: forecast
    dataset: backtest
    series: sku
    time: day
    cutoff: origin                   # the last day that a forecast knew of
    truth: sold
    past: sales                      # scales the errors; only days up to the cutoff count
    season: 7
    models:
      ets: {prediction: ets, quantiles: {0.1: ets_lo, 0.9: ets_hi}}
      boosted: {prediction: boosted, quantiles: {0.1: boosted_lo, 0.9: boosted_hi}}
    baseline: ets
    slices: [{column: horizon, bins: [8]}]
    rules:
      - mase <= baseline.mase
      - name: intervals are honest
        expect: abs(coverage(level=0.8) - 0.8) <= 0.05
        severity: warn
