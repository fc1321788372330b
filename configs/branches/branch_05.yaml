extends: standard.yaml
params: {branch: 5}
