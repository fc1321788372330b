extends: standard.yaml
params: {branch: 32}
