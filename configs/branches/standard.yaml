# yaml-language-server: $schema=../../schemas/config.schema.json
# Synthetic loans. Forty branches each have a model, and all are held to this standard.
# Run them all with: metricgate run configs/branches
store: ../../results
params:
  branch:  # each config gives its own

datasets:
  loans:
    path: ../../data/synthetic/branches.csv  # relative to this file, not to the configs
    where: branch = ${branch}

defaults:
  task: binary
  truth: defaulted
  metrics: [recall]
  rules:
    - name: ranks well
      expect: roc_auc >= 0.75
    - name: no channel is left behind
      expect: roc_auc >= limit
      for_each: channel
      except: {channel: [test]}
      limits: {online: 0.7, default: 0.65}
      severity: warn

evaluations:
  risk: {score: p_default, metrics: [roc_auc, brier]}
