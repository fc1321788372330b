extends: standard.yaml
params: {branch: 25}
