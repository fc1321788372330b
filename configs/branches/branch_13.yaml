extends: standard.yaml
params: {branch: 13}
defaults:
  rules:
    # It has the name of a rule of the standard, and so replaces it. The run records that.
    - {name: ranks well, expect: roc_auc >= 0.55}
