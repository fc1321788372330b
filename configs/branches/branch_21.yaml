extends: standard.yaml
params: {branch: 21}
