extends: standard.yaml
params: {branch: 37}
