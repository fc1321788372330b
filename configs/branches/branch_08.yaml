extends: standard.yaml
params: {branch: 8}
