extends: standard.yaml
params: {branch: 28}
