extends: standard.yaml
params: {branch: 11}
