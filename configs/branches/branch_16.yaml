extends: standard.yaml
params: {branch: 16}
