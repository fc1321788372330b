"""How a peer gets its job and reports its numbers."""

import json
import sys

TASK, FILE, SLICINGS = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])


def label_metrics(tp, fp, fn, tn):
    return {
        "accuracy": (tp + tn) / (tp + fp + fn + tn),
        "precision": tp / (tp + fp) if tp + fp else None,
        "recall": tp / (tp + fn) if tp + fn else None,
        "specificity": tn / (tn + fp),
        "f1": 2 * tp / (2 * tp + fp + fn) if tp + fp + fn else None,
    }


def report(measure):
    """`measure(keys)` gives a row for each slice: the keys' values, and metrics by name."""
    values = {}
    for keys in SLICINGS:
        for row in measure(keys):
            name = ", ".join(f"{key}={row.pop(key)}" for key in keys) or "overall"
            if "tp" in row:
                row |= label_metrics(*(row.pop(count) for count in ("tp", "fp", "fn", "tn")))
            values |= {f"{name}: {k}": float(v) for k, v in row.items() if v is not None}
    print(json.dumps(values))
