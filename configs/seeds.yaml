# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic: is the challenger better, or was it lucky with its training seeds?
store: ../results

datasets:
  runs: ../data/synthetic/seeds.csv  # the same messages three times, once for each seed

evaluations:
  spam:
    dataset: runs
    task: binary
    truth: spam
    models:
      production: {prediction: production}
      challenger: {prediction: challenger}
    baseline: production
    confidence: 0.95
    metrics: [f1]
    rules:
      # The mistake: 4,500 rows taken as independent evidence. It is met, at p < 0.001.
      - name: better on the stacked rows
        expect: f1 > baseline.f1
        confidence: 0.95
      # Three seeds are three observations, and they disagree. Without if_inconclusive this fails.
      - name: better across seeds
        expect: mean(f1 - baseline.f1) > 0
        across: seed
        confidence: 0.95
        if_inconclusive: warn
