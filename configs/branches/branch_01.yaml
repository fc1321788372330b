extends: standard.yaml
params: {branch: 1}
