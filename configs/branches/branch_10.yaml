extends: standard.yaml
params: {branch: 10}
