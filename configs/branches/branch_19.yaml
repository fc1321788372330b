extends: standard.yaml
params: {branch: 19}
