extends: standard.yaml
params: {branch: 39}
