extends: standard.yaml
params: {branch: 40}
