extends: standard.yaml
params: {branch: 30}
