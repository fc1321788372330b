# yaml-language-server: $schema=../schemas/config.schema.json
# Synthetic product search. The new engine is better on the whole, and worse on one kind of query.
store: ../results

datasets:
  keyword: ../data/synthetic/search/keyword.csv      # query, item, score
  semantic: ../data/synthetic/search/semantic.csv
  judgments: ../data/synthetic/search/judgments.csv  # query, item, grade, kind

evaluations:
  search:
    task: ranking
    query: query
    item: item
    score: score
    judgments: judgments
    truth: grade
    models:
      keyword: {dataset: keyword}
      semantic: {dataset: semantic}
    baseline: keyword
    confidence: 0.95
    metrics: [ndcg(k=10), map, mrr, recall(k=10), unjudged(k=10)]
    slices: [kind]
    rules:
      - ndcg(k=10) >= baseline.ndcg(k=10)
      - name: no kind of query loses
        expect: ndcg(k=10) >= baseline.ndcg(k=10) - 0.02
        for_each: kind
        severity: warn
