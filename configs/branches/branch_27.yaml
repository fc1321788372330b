extends: standard.yaml
params: {branch: 27}
