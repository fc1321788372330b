extends: standard.yaml
params: {branch: 33}
