extends: standard.yaml
params: {branch: 12}
