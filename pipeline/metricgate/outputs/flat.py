"""A run's values by name, for experiment trackers.

MLflow takes letters, digits, `_`, `-`, `.` and spaces, up to 250 of them. It takes `/` too, but a
store of files cannot hold both `recall` and `recall/EU`.
"""

import re
from collections import Counter
from hashlib import sha256

from metricgate.core.tables import OVERALL, Run
from metricgate.outputs.verdict import models_by_evaluation

_MOST_BYTES = 250  # a store of files makes a file name of each
_MARK_DIGITS = 8
_PUNCTUATION = re.compile(r"\(|=|, ")
_REFUSED = re.compile(r"[^\w.\- ]+|^\.|[. ]$")


def flat_values(run: Run) -> dict[str, float]:
    """Names such as `recall.region_EU`. The evaluation and model lead, where there are several."""
    models = models_by_evaluation(run)
    rows = run.metrics.select("evaluation", "model", "metric", "slice", "value").rows()
    names = []
    for evaluation, model, metric, where, _ in rows:
        parts = [evaluation] * (len(models) > 1) + [model] * (len(models[evaluation]) > 1)
        parts += [metric.removesuffix(")").replace("'", ""), *[where] * (where != OVERALL)]
        names.append(_PUNCTUATION.sub("_", ".".join(parts)))
    # Some databases and file systems ignore case.
    uses = Counter(map(str.casefold, names))
    return {
        name if uses[name.casefold()] == 1 and _is_fit(name) else _marked(name, identity): value
        for name, (*identity, value) in zip(names, rows, strict=True)
        if value is not None
    }


def _is_fit(name: str) -> bool:
    return not _REFUSED.search(name) and len(name.encode()) <= _MOST_BYTES


def _marked(name: str, identity: list[str]) -> str:
    """What had to go is made up for by a hash, so that `<30` never takes the name of `>30`."""
    kept = re.sub("_+", "_", _REFUSED.sub("_", name)).encode()[: _MOST_BYTES - _MARK_DIGITS - 1]
    mark = sha256("\0".join(identity).encode()).hexdigest()[:_MARK_DIGITS]
    return f"{kept.decode(errors='ignore').rstrip('_')}-{mark}"
