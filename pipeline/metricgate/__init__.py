"""Judge a model's predictions: a YAML file in, a verdict and versioned tables out."""
