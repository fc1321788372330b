"""A working example on synthetic data, for a user who has no predictions at hand."""

import math
import random

CONFIG = """\
# A churn model, judged on synthetic data. Every path is relative to this file.
datasets:
  scored: {data}

evaluations:
  churn:
    task: binary
    truth: churned
    positive: "yes"
    score: p_churn
    threshold: 0.4  # positive when the score is at least this
    confidence: 0.95  # puts an interval on every value
    metrics: [roc_auc, precision, recall, log_loss, cost]
    custom_metrics:
      cost: {{formula: (5 * fn + fp) / total_weight, better: lower}}
    slices:
      - region
      - {{column: age, bins: [30, 50]}}
    rules:
      - roc_auc >= 0.75  # raise this to 0.95 to see a run fail
      - name: no region is left behind
        expect: recall >= overall.recall - 0.15
        for_each: region
        min_rows: 200
        severity: warn
"""


def synthetic_customers(count: int = 2000) -> str:
    """CSV in which each customer churns with just the probability that the score gives."""
    chance = random.Random(0)
    lines = ["customer_id,region,age,p_churn,churned"]
    for customer in range(1, count + 1):
        region, age = chance.choice(["north", "south", "east", "west"]), chance.randint(18, 75)
        probability = 1 / (1 + math.exp(-chance.gauss(-1, 1.8)))
        churned = "yes" if chance.random() < probability else "no"
        lines.append(f"{customer},{region},{age},{probability:.4f},{churned}")
    return "\n".join([*lines, ""])
