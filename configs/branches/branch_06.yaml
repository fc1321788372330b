extends: standard.yaml
params: {branch: 6}
