# yaml-language-server: $schema=../schemas/config.schema.json
# Do k-means clusters of wines recover the three cultivars?
store: ../results

datasets:
  wines: ../data/wine_clusters.csv

evaluations:
  cultivars:
    dataset: wines
    task: clustering
    truth: cultivar
    prediction: cluster              # the clusters need not be named like the classes
    metrics: [rand, adjusted_rand, homogeneity, completeness, purity]
    rules:
      - adjusted_rand >= 0.85        # the plain Rand index is high even by chance
      - homogeneity >= 0.80
