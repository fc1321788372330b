"""Synthetic rankings whose samples tend to flatter them: values piled at an end, rare losses."""

import numpy as np
from benchmarks.coverage.promise import Case

ITEMS = 6
RANKING = {"task": "ranking", "query": "query", "item": "item", "baseline": "old"}
MODELS = {"models": {"old": {"score": "old"}, "new": {"score": "new"}}}
METRICS = ("ndcg(k=3)", "map", "mrr", "recall(k=2)", "precision(k=2)", "hit_rate(k=1)")
RULES = (*(f"{m} >=" for m in METRICS), *(f"{m} - baseline.{m} >=" for m in METRICS))


def rankings(name, queries, skill, *, graded=False, broken=0.0, noise=0.3, keys=None):
    """The new model is the old one with some noise, and reversed on a share of the queries."""

    def draw(random, shape):
        def by_query(values, each=1):
            return values.repeat(ITEMS * each, axis=1)

        item, ids = np.arange(shape[1]) % ITEMS, np.arange(shape[0] * shape[1]).reshape(shape)
        y = random.choice(4, shape, p=[0.7, 0.15, 0.1, 0.05]) if graded else 1 * (item == 0)
        own = skill + by_query(random.normal(size=(shape[0], queries)))
        if keys and "unit" in keys:  # three queries share their luck
            own += 2 * by_query(random.normal(size=(shape[0], queries // 3)), 3)
        old = own * y + random.normal(size=shape)
        sign = np.where(by_query(random.random((shape[0], queries))) < broken, -1, 1)
        return {
            **{"query": ids // ITEMS, "unit": ids // (3 * ITEMS), "item": item, "y": y},
            **{"old": old, "new": sign * old + noise * random.normal(size=shape)},
            "w": by_query(random.lognormal(size=(shape[0], queries))),
        }

    keys = keys or {}
    return Case(f"{queries} queries, {name}", queries * ITEMS, draw, RANKING | MODELS | keys, RULES)


FAMILIES = {
    "Rankings": [
        *(
            case
            for queries in (30, 120)
            for case in (
                rankings("graded", queries, 0.7, graded=True),
                rankings("nearly perfect", queries, 4),
                rankings("mostly wrong", queries, -2),
                rankings("4% broken", queries, 3, broken=0.04, noise=0),
                rankings("weighted", queries, 3, broken=0.04, keys={"weight": "w"}),
            )
        ),
        rankings("in 30 units", 90, 3, keys={"unit": "unit"}),
    ]
}
