extends: standard.yaml
params: {branch: 23}
