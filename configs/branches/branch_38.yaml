extends: standard.yaml
params: {branch: 38}
