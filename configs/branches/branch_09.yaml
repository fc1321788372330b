extends: standard.yaml
params: {branch: 9}
