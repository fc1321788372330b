extends: standard.yaml
params: {branch: 4}
