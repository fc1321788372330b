extends: standard.yaml
params: {branch: 17}
