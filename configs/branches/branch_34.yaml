extends: standard.yaml
params: {branch: 34}
