extends: standard.yaml
params: {branch: 29}
