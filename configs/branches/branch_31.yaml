extends: standard.yaml
params: {branch: 31}
