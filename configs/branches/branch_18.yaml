extends: standard.yaml
params: {branch: 18}
