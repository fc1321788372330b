extends: standard.yaml
params: {branch: 14}
