extends: standard.yaml
params: {branch: 20}
