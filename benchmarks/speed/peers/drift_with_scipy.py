import json
import sys

import numpy as np
import polars as pl
from scipy import stats

current, reference = (pl.scan_parquet(path).select("^x.*$").collect() for path in sys.argv[1:])
values = {}
for name in current.columns:
    now, then = current[name].to_numpy(), reference[name].to_numpy()
    edges = [-np.inf, *np.quantile(then, np.arange(1, 10) / 10), np.inf]
    ours, theirs = (np.histogram(each, edges)[0] / len(each) for each in (now, then))
    found = {
        "ks": stats.ks_2samp(now, then, method="asymp").statistic,
        "wasserstein": stats.wasserstein_distance(now, then) / then.std(),
        "psi": ((ours - theirs) * np.log(ours / theirs)).sum(),
    }
    values |= {f"overall: {metric}(column='{name}')": value for metric, value in found.items()}
print(json.dumps(values))
