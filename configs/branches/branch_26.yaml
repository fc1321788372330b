extends: standard.yaml
params: {branch: 26}
