extends: standard.yaml
params: {branch: 35}
