# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic answers of two language models, four to each question. The judge flatters the new one.
store: ../results

datasets:
  answers: ../data/synthetic/answers.csv

evaluations:
  quality:
    task: scored
    model_column: model
    baseline: old
    item: question         # its samples are averaged first
    score: judged_right
    human: really_right    # filled in for a random fifth of the questions
    if_missing: 0          # a request that timed out is a wrong answer
    confidence: 0.95
    metrics: [mean_score, corrected_mean, pass_at(k=4), pass_all(k=4)]
    slices: [topic]
    rules:
      - {expect: mean_score >= baseline.mean_score, confidence: 0.95}
      - name: better by the trusted scores too
        expect: corrected_mean >= baseline.corrected_mean
        confidence: 0.95
        severity: warn
  latency:
    task: scored
    model_column: model
    baseline: old
    key: [question, sample]  # no item: each request counts on its own
    score: seconds
    better: lower
    metrics: [mean_score, score_quantile(q=0.95)]
    rules:
      - {expect: score_quantile(q=0.95) <= 10, confidence: 0.95}
