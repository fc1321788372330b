extends: standard.yaml
params: {branch: 7}
