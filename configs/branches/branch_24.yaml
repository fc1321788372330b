extends: standard.yaml
params: {branch: 24}
