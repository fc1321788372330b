extends: standard.yaml
params: {branch: 36}
