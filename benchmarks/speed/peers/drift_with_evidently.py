"""Its PSI has other bins, and its KS gives a p-value, so only Wasserstein is compared."""

import json
import sys

import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.metrics import ValueDrift

COLUMNS = [f"x{at}" for at in range(20)]

definition = DataDefinition(numerical_columns=COLUMNS)
current, reference = (
    Dataset.from_pandas(pd.read_parquet(path, columns=COLUMNS), data_definition=definition)
    for path in sys.argv[1:]
)
metrics = [ValueDrift(column=c, method=m) for m in ("wasserstein", "ks", "psi") for c in COLUMNS]
results = Report(metrics).run(current, reference).dict()["metrics"]
names = (f"overall: wasserstein(column='{name}')" for name in COLUMNS)
print(json.dumps({name: each["value"] for name, each in zip(names, results, strict=False)}))
