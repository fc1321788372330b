extends: standard.yaml
params: {branch: 3}
