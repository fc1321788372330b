extends: standard.yaml
params: {branch: 2}
