"""Rebuilds the example data beside this file. Needs scikit-learn: python data/make.py"""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

FOLDER = Path(__file__).parent
SEED = 0


def save(name, columns, decimals=6):
    path = FOLDER / name
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pl.DataFrame(columns).with_columns(pl.selectors.float().round(decimals))
    table.write_csv(path, float_scientific=False, datetime_format="%Y-%m-%dT%H:%M:%SZ")


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def out_of_fold_probabilities(model, data):
    folds = StratifiedKFold(5, shuffle=True, random_state=SEED)
    return cross_val_predict(model, data.data, data.target, cv=folds, method="predict_proba")


def breast_cancer():
    data = datasets.load_breast_cancer()
    malignant = list(data.target_names).index("malignant")
    models = {
        "p_forest": RandomForestClassifier(300, random_state=SEED),
        "p_logistic": scaled(LogisticRegression()),
    }
    scores = {
        name: out_of_fold_probabilities(model, data)[:, malignant] for name, model in models.items()
    }
    diagnosis = data.target_names[data.target]
    save("breast_cancer.csv", {"diagnosis": diagnosis, **scores, "mean_radius": data.data[:, 0]})


def digits():
    data = datasets.load_digits()
    scores = out_of_fold_probabilities(scaled(LogisticRegression(max_iter=1000)), data)
    columns = {f"p_{digit}": scores[:, digit] for digit in range(10)}
    save("digits.csv", {"digit": data.target, **columns})


def diabetes():
    features, progression = datasets.load_diabetes(return_X_y=True, scaled=False)
    folds = KFold(5, shuffle=True, random_state=SEED)
    predicted = cross_val_predict(scaled(Ridge()), features, progression, cv=folds)
    patients = {"age": features[:, 0].astype(int), "bmi": features[:, 2]}
    save("diabetes.csv", {"progression": progression, "predicted": predicted, **patients}, 2)

    rows = np.arange(len(progression))
    train, _ = train_test_split(rows, test_size=0.3, random_state=SEED)
    models = {"ridge": scaled(Ridge()), "forest": RandomForestRegressor(300, random_state=SEED)}
    predictions = {
        name: model.fit(features[train], progression[train]).predict(features)
        for name, model in models.items()
    }
    split = np.where(np.isin(rows, train), "train", "test")
    save("diabetes_split.csv", {"split": split, "progression": progression, **predictions}, 2)


def wine():
    data = datasets.load_wine()
    clusters = scaled(KMeans(3, n_init=10, random_state=SEED)).fit_predict(data.data)
    save("wine_clusters.csv", {"cultivar": data.target_names[data.target], "cluster": clusters})


def synthetic_screening():
    save(
        "synthetic/screening.csv",
        {"condition": ["healthy"] * 98 + ["sick"] * 2, "predicted": ["healthy"] * 100},
    )


def synthetic_loans(rows=4000):
    """Scores are noisier in Spain, and too high for group B."""
    random = np.random.default_rng(SEED)
    country = random.choice(["DE", "FR", "ES", "LU"], rows, p=[0.4, 0.33, 0.25, 0.02])
    group = random.choice(["A", "B"], rows, p=[0.7, 0.3])
    risk = random.normal(-1.8, 1.5, rows)
    noise = random.normal(0, np.where(country == "ES", 1.3, 0.5))
    score = expit(risk + noise + 0.75 * (group == "B"))
    save(
        "synthetic/loans.csv",
        {
            "country": country,
            "group": group,
            "outcome": np.where(random.random(rows) < expit(risk), "defaulted", "repaid"),
            "p_default": score,
            "decision": np.where(score < 0.25, "approved", "rejected"),
        },
        4,
    )


def synthetic_churn(rows=2000):
    """Outcomes have arrived for all but 3% of the customers who were scored."""
    random = np.random.default_rng(SEED)
    customers = [f"C{number:05}" for number in range(rows)]
    risk = random.normal(-1.3, 1.6, rows)
    scored = {
        "customer_id": customers,
        "plan": random.choice(["basic", "plus", "pro"], rows, p=[0.5, 0.3, 0.2]),
        "tenure_months": random.integers(0, 72, rows),
        "p_churn": expit(risk + random.normal(0, 0.4, rows)),
    }
    save("synthetic/churn_scored.csv", scored, 4)
    churned = np.where(random.random(rows) < expit(risk), "yes", "no")
    outcomes = pl.DataFrame({"customer_id": customers, "churned": churned})
    save("synthetic/churn_outcomes.csv", outcomes[random.permutation(rows)[: rows * 97 // 100]])


def synthetic_deliveries(days=5, rows=600):
    """A file a day. Estimates for bicycles in the north are three times as far off as the rest."""
    random = np.random.default_rng(SEED)
    for day in (date(2025, 3, 3) + timedelta(days=number) for number in range(days)):
        opening = datetime(day.year, day.month, day.day, 7)
        seconds = np.sort(random.integers(0, 14 * 3600, rows))
        region = random.choice(["north", "south", "east", "west"], rows)
        vehicle = random.choice(["bicycle", "scooter", "van"], rows)
        distance = random.gamma(4, 1, rows)
        estimate = 20 + 3 * distance
        spread = np.where((region == "north") & (vehicle == "bicycle"), 9, 3)
        columns = {
            "ordered_at": [opening + timedelta(seconds=int(second)) for second in seconds],
            "region": region,
            "vehicle": vehicle,
            "distance_km": distance,
            "minutes": np.maximum(estimate + random.normal(0, spread), 3),
            "estimate": estimate,
        }
        save(f"synthetic/deliveries/{day}.csv", columns, 1)


def synthetic_seeds(rows=1500):
    """Two models, trained with three seeds each. The challenger is lucky with two of them."""
    random = np.random.default_rng(SEED)
    spam, difficulty = random.random(rows) < 0.4, random.random(rows)

    def flagged(error_rate):
        is_wrong = difficulty + random.normal(0, 0.05, rows) < error_rate
        return (spam ^ is_wrong).astype(int)

    error_rates = {1: (0.2, 0.14), 2: (0.19, 0.255), 3: (0.21, 0.145)}
    runs = [
        {
            "seed": seed,
            "spam": spam.astype(int),
            "production": flagged(old),
            "challenger": flagged(new),
        }
        for seed, (old, new) in error_rates.items()
    ]
    save("synthetic/seeds.csv", pl.concat(map(pl.DataFrame, runs)))


def synthetic_answers(questions=200, samples=4):
    random, rows = np.random.default_rng(SEED), questions * samples
    question, sample = np.divmod(np.arange(rows), samples)
    topic = random.choice(["algebra", "geometry", "logic"], questions)[question]
    ease = random.beta(1.2, 0.8, questions)[question]
    is_checked = (random.random(questions) < 0.2)[question]
    answers = []
    for model, lenience in (("old", 0.05), ("new", 0.3)):
        is_right, is_lost = random.random(rows) < ease, random.random(rows) < 0.01
        is_passed = is_right | (random.random(rows) < lenience)
        columns = {
            "judged_right": np.where(is_lost, np.nan, is_passed),
            "really_right": np.where(is_checked, is_right & ~is_lost, np.nan),
        }
        answers.append(
            pl.DataFrame({"question": question, "topic": topic, "model": model, "sample": sample})
            .hstack(pl.DataFrame(columns, nan_to_null=True).cast(pl.Int8))
            .with_columns(seconds=np.where(is_lost, 30, random.lognormal(0.8, 0.6, rows)))
        )
    save("synthetic/answers.csv", pl.concat(answers), 2)


def synthetic_tickets(rows=1500):
    random = np.random.default_rng(SEED)
    # How common each tag is, and how far the model sets its tickets apart.
    tags = {
        "billing": (0.3, 3),
        "login": (0.25, 3),
        "shipping": (0.2, 2.8),
        "refund": (0.1, 2.6),
        "security": (0.04, 1.4),
    }
    has, scores = {}, {}
    for tag, (share, gap) in tags.items():
        has[tag] = random.random(rows) < share
        evidence = gap * (random.normal(size=rows) + gap * (has[tag] - 0.5))
        scores[f"p_{tag}"] = expit(evidence + np.log(share / (1 - share)))
    named = [pl.when(pl.lit(pl.Series(rows))).then(pl.lit(tag)) for tag, rows in has.items()]
    joined = pl.select(pl.concat_str(named, separator="|", ignore_nulls=True).replace("", None))
    channel = random.choice(["chat", "email"], rows)
    save("synthetic/tickets.csv", {"channel": channel, "tags": joined.to_series(), **scores}, 3)


def synthetic_sales(products=30, days=84):
    random = np.random.default_rng(SEED)
    product, day = np.divmod(np.arange(products * days), days)
    usual = random.lognormal(4, 0.6, products)[product] * (1 + 0.4 * (day % 7 >= 5))
    level = np.exp(random.normal(0, 0.025, (products, days)).cumsum(axis=1)).ravel()
    sales = pl.DataFrame(
        {
            "sku": [f"P{number:02}" for number in product],
            "day": np.datetime64("2025-01-06") + day,
            "sold": random.poisson(usual * level),
        }
    )
    save("synthetic/sales.csv", sales)
    backtests = []
    for origin in (55, 69):
        ahead, at_origin = day - origin, product * days + origin
        known = usual * level[at_origin]
        columns = {"origin": sales["day"].gather(at_origin)}
        for model, error, width in (("ets", 0.12, 1.28), ("boosted", 0.03, 0.7)):
            point = known * random.lognormal(0, error, products)[product]
            spread = np.sqrt(known + known**2 * (error**2 + 0.025**2 * ahead.clip(0)))
            low, high = (point + way * width * spread for way in (-1, 1))
            columns |= {model: point, f"{model}_lo": low, f"{model}_hi": high}
        backtests.append(sales.hstack(pl.DataFrame(columns)).filter((ahead > 0) & (ahead <= 14)))
    save("synthetic/sales_backtest.csv", pl.concat(backtests), 1)


def synthetic_search(queries=60, items=40, shown=20):
    random = np.random.default_rng(SEED)
    query, item = np.divmod(np.arange(queries * items), items)
    grade = random.choice(4, len(query), p=[0.8, 0.1, 0.06, 0.04])
    kind = np.where(query % 3 == 0, "product code", "words")
    pairs = pl.DataFrame({"query": query + 101, "item": random.permutation(len(item)) + 1000})
    pairs = pairs.with_columns(query=pl.format("q{}", "query"), item=pl.format("p{}", "item"))
    luck, is_judged = random.normal(size=len(query)), grade > 0
    skills = {"keyword": 0.7, "semantic": np.where(kind == "words", 1.7, 0.35)}
    for name, skill in skills.items():
        score = skill * grade + 0.8 * luck + 0.6 * random.normal(size=len(query))
        place = pl.Series(score).to_frame("s").select((-pl.col("s")).rank().over(pl.Series(query)))
        place = place.to_series().to_numpy()
        save(f"synthetic/search/{name}.csv", pairs.with_columns(score=score).filter(place <= shown))
        is_judged |= place <= 5
    judgments = pairs.with_columns(grade=grade, kind=kind).filter(is_judged)
    save("synthetic/search/judgments.csv", judgments)


def synthetic_animals(rows=300):
    """Labels, and a file for each of two models. The challenger's rows are in another order."""
    random, names = np.random.default_rng(SEED), ["cat", "dog", "fox"]
    ids, truth = np.arange(1, rows + 1), random.integers(0, 3, rows)

    def scores(gap):
        odds = np.exp(gap * (random.normal(size=(rows, 3)) + gap * np.eye(3)[truth]))
        return (odds / odds.sum(axis=1, keepdims=True)).round(4)

    light = random.choice(["day", "night"], rows)
    labels = {"id": ids, "animal": np.array(names)[truth], "light": light}
    save("synthetic/animals/labels.csv", labels)
    columns = {f"p_{name}": each for name, each in zip(names, scores(1.3).T, strict=True)}
    save("synthetic/animals/champion.csv", {"id": ids, **columns}, 4)
    challenger = pl.DataFrame({"id": ids, "probs": scores(2)})[random.permutation(rows)]
    challenger.write_ndjson(FOLDER / "synthetic/animals/challenger.jsonl")


def synthetic_branches(branches=40, rows=100):
    random = np.random.default_rng(SEED)
    branch = np.repeat(np.arange(1, branches + 1), rows)
    channel = random.choice(["online", "counter", "test"], len(branch), p=[0.48, 0.48, 0.04])
    risk = random.normal(-0.5, 3, len(branch))
    defaulted = random.random(len(branch)) < expit(risk)
    score = expit(risk + (branch == 13) * random.normal(0, 6, len(branch)))
    columns = {"branch": branch, "channel": channel, "defaulted": defaulted.astype(int)}
    save("synthetic/branches.csv", {**columns, "p_default": score}, 2)


def synthetic_credit(rows=3000):
    """A scorecard's development sample, and half a year in which ever more loans came by app."""
    random = np.random.default_rng(SEED)
    for name, growth in (("development", 0), ("recent", 0.55)):
        days = np.sort(random.integers(181, size=rows))
        is_app = random.random(rows) < 0.15 + growth * days / 181
        age = np.rint(18 + random.gamma(4, np.where(is_app, 4.5, 6.5))).astype(int)
        income, debt = random.lognormal(10.5, 0.45, rows), random.beta(2, 5, rows)
        risk = expit(-3.4 + 5 * debt - 0.02 * (age - 40) - 0.8 * (np.log(income) - 10.5))
        loans = {
            "opened": [date(2025 if growth else 2023, 1, 1) + timedelta(int(n)) for n in days],
            "channel": np.where(is_app, "app", random.choice(["branch", "broker"], rows)),
            "group": random.choice(["A", "B"], rows),
            "age": age,
            "income": pl.Series(income.round(-2).astype(int)).set(
                pl.Series(random.random(rows) < 0.04), None
            ),
            "debt_ratio": debt,
            "pd": risk,
            "defaulted": (random.random(rows) < risk).astype(int),
        }
        save(f"synthetic/credit/{name}.csv", loans, 3)


if __name__ == "__main__":
    breast_cancer()
    digits()
    diabetes()
    wine()
    synthetic_screening()
    synthetic_loans()
    synthetic_churn()
    synthetic_deliveries()
    synthetic_seeds()
    synthetic_search()
    synthetic_answers()
    synthetic_tickets()
    synthetic_sales()
    synthetic_animals()
    synthetic_branches()
    synthetic_credit()
