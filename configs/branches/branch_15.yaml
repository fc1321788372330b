extends: standard.yaml
params: {branch: 15}
