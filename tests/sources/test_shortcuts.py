"""With every shortcut of reading turned off, odd files give the same rows, or the same error."""

import json
import random

import polars as pl
import pytest

from metricgate.core.errors import DataError

SEEDS = 25
REGRESSION = {"task": "regression", "score": None, "prediction": "p"}
NUMBERS = ["", " ", "NA", "NaN", "inf", "-0", "+1", "1e3", "1E-2", " 7", "7 ", "\t7", ".5", "5."]
NUMBERS += ["1,234", "1.234", "0,5", "0.5", "1.234,5", "1,234.5", "1 234", "12%", "(3)", "1,2,3"]
NUMBERS += ["1.5x", "0x1F", "1_0", "1e", "-", "true", "9007199254740993", "1e999", "\u22122", "p"]
WORDS = ["", " ", " a ", "NA", "y", "id", "e\u0301", "a,b", "a;b", 'a "b"', "a\nb", "a\r\nb", "1.5"]
RAW = ['5"', '"', '"a"b', ' "a"', '"a" ', '""', '"\\""', "\ufeff", "\0", ",", ";", "\t"]
RAW_JSON = ["NaN", "-Infinity", "1e999", "01", "1.", "null", "true", "[1]", '{"a":1}', '"\\x"']
RAW_JSON += ['"NaN"', '"\\u00e9"', "123456789012345678901234567890", '1,"p":2', '1,"P":2', "1}{"]


def table(chance, oddness):
    decimals = chance.choice([1, 2, 2, 3, 9])
    rows = [
        {"id": n, "y": chance.randrange(10, 999), "p": round(chance.uniform(0, 99), decimals)}
        | {"g": chance.choice("abc"), "note": "n"}
        for n in range(chance.choice([0, 1, 4, 4, 12, 12, 60, 60]))
    ]
    for row in chance.sample(rows, min(len(rows), 2)):
        if chance.random() < oddness:
            name = chance.choice(list(row))
            row[name] = chance.choice(NUMBERS if name in "yp" else WORDS)
    if len(rows) > 3 and chance.random() < oddness / 3:
        sums = {name: sum(r[name] for r in rows if not isinstance(r[name], str)) for name in "yp"}
        rows.append(rows[0] | sums)
    return rows


def spoiled(chance, oddness, lines, extra_lines):
    while chance.random() < oddness / 2:
        lines.insert(chance.randrange(len(lines) + 1), chance.choice(["", " ", *extra_lines]))
    content = chance.choice(["\n", "\r\n"]).join([*lines, ""])
    return content[: -chance.randrange(1, 9)] if chance.random() < oddness / 4 else content


def as_csv(chance, oddness, rows, names, mark, is_quoted):
    def cell(value):
        if chance.random() < oddness / 4 / len(names) / (len(rows) + 1):
            return chance.choice(RAW)
        if not isinstance(value, str):
            return str(value).replace(".", "," if mark == ";" else ".")
        needs_quotes = is_quoted or set(value) & {mark, '"', "\n"}
        return '"' + value.replace('"', '""') + '"' if needs_quotes else value

    lines = [mark.join(map(cell, names))]
    lines += [mark.join(cell(row[name]) for name in names) for row in rows]
    again = [lines[0], lines[0].upper(), mark.join(names[::-1]), mark * (len(names) - 1)]
    return spoiled(chance, oddness, lines, [*again, "Report", lines[-1] + mark, f"1{mark}2"])


def as_jsonl(chance, oddness, rows, names):
    def value(cell):
        is_odd = chance.random() < oddness / len(names) / len(rows)
        return chance.choice(RAW_JSON) if is_odd else json.dumps(cell, ensure_ascii=False)

    lines = ["{" + ",".join(f'"{n}":{value(row[n])}' for n in names) + "}" for row in rows]
    return spoiled(chance, oddness, lines, ["{}", '{"p":1,"y":2}', '{"y":1,"p":2,"new":3}', "[]"])


def write_dataset(folder, form, seed):
    chance = random.Random(f"{form}{seed}")
    names, count = chance.sample(["id", "y", "p", "g", "note"], 5), chance.choice([1, 4])
    is_quoted, odd_one = chance.random() < 0.3, chance.randrange(count)
    for number in range(count):
        oddness = 0.6 * (number == odd_one)  # of two faults, either may be named
        rows = table(chance, oddness)
        if form == "parquet":
            types = dict.fromkeys(names, pl.String) | dict.fromkeys("yp"[seed % 3 :], pl.Float64)
            content = pl.DataFrame([[str(r[n]) for r in rows] for n in names], names, orient="col")
            content = content.cast(types, strict=False)
        elif form == "jsonl":
            content = as_jsonl(chance, oddness, rows or table(chance, 0), names)
        else:
            content = as_csv(chance, oddness, rows, names, form, is_quoted)
        suffix = form if form.isalpha() else "csv"
        folder.write(f"{seed}/day={number % 3}/{number}.{suffix}", content)
    options = chance.choice([{}] * 4 + [{"decimal": ","}, {"thousands": ","}])
    where = chance.choice([{}] * 3 + [{"where": "id IS NOT NULL"}])
    return {"path": str(folder.path / str(seed)), "read": options, **where}


def outcome(folder, dataset):
    try:
        cells = folder.read(dataset, **REGRESSION, slices=["g", "day"])
    except DataError as error:
        return str(error)
    return repr(cells), folder.places() if cells else [], folder.provenance.inputs


@pytest.mark.parametrize("form", [",", ";", "jsonl", "parquet"])
def test_shortcuts_change_no_row_place_hash_or_error(folder, monkeypatch, form):
    sources = "metricgate.sources"
    monkeypatch.setattr(f"{sources}.formats.json_patterns._WORTH_BYTES", 0)
    monkeypatch.setattr(f"{sources}.formats.layout._MANY_ROWS", 0)
    datasets = [write_dataset(folder, form, seed) for seed in range(SEEDS)]
    quick = [outcome(folder, each) for each in datasets]
    monkeypatch.setattr(f"{sources}.formats.layout._MANY_ROWS", 1000)
    monkeypatch.setattr(f"{sources}.bundles._MOST_FILES", 1)
    monkeypatch.setattr(f"{sources}.formats.delimited.find_grid", lambda *_: None)
    monkeypatch.setattr(f"{sources}.formats.dialect._plain_header", lambda *_: None)
    monkeypatch.setattr(f"{sources}.formats.json_records.is_known", lambda *_: False)
    monkeypatch.setattr(f"{sources}.formats.json_records._read", lambda *_: {})
    for dataset, found in zip(datasets, quick, strict=True):
        assert found == outcome(folder, dataset), dataset
    assert sum(isinstance(each, tuple) for each in quick) > 5
