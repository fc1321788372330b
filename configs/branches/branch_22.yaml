extends: standard.yaml
params: {branch: 22}
