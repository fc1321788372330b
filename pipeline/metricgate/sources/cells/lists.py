"""Several numbers in one cell: typed lists, Spark's vectors, and the text that tools print."""

from typing import Any, cast

import numpy as np
import polars as pl

from metricgate.core.labels import without_point

# As a Hugging Face pipeline gives them. Maps from labels to scores are brought to this form.
LABELLED = pl.List(pl.Struct({"label": pl.String, "score": pl.Float64}))
NUMBERS = pl.List(pl.Float64)

_LONGEST_SPARSE = 10_000  # beyond it lie features, which would fill the memory with zeros
_SPARK_FIELDS = {"type", "size", "indices", "values"}
_CALL = r"^[A-Za-z][\w.]*\(\s*"  # tensor(, array(, DenseVector(
_ARGUMENTS = r"(?:,\s*[a-z_]+=[^\]]*)?\)$"  # , dtype=float32)
_SPARSE = r"^\(\s*(\d+)\s*,\s*(\[[^\]]*\])\s*,\s*(\[[^\]]*\])\s*\)$"
_KEY = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?\d+"""
_VALUE = r"\s*:\s*([^\s,}]+)"
_NUMPY_SCALAR = r"\bnp\.\w+\(([^()]*)\)"


def is_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array)


def list_dtype(stored: pl.DataType) -> pl.List | None:
    """What a typed column is as lists of numbers, or None if it holds something else."""
    if isinstance(stored, pl.Struct):
        fields = {field.name for field in stored.fields}
        if {"type", "values"} <= fields <= _SPARK_FIELDS:
            return NUMBERS
        return LABELLED if fields and all(f.dtype.is_numeric() for f in stored.fields) else None
    if isinstance(stored, pl.Map):
        return LABELLED if stored.value.is_numeric() and not stored.key.is_nested() else None
    if not is_list(stored):
        return None
    item = cast(Any, stored).inner
    if is_list(item):
        return list_dtype(item)
    if isinstance(item, pl.Struct):
        return LABELLED if _pair_fields(item) else None
    if item in (pl.Float16, pl.Float32):
        return pl.List(pl.Float32)
    return NUMBERS if item.is_numeric() or item in (pl.Boolean, pl.Null, pl.String) else None


def _pair_fields(item: pl.Struct) -> tuple[str, str] | None:
    names = {field.name for field in item.fields}
    if named := next((p for p in (("label", "score"), ("key", "value")) if names >= set(p)), None):
        return named
    # Whatever they are called, as BigQuery's label and prob.
    scores = [field.name for field in item.fields if field.dtype.is_float()]
    labels = [f.name for f in item.fields if f.name not in scores and not f.dtype.is_nested()]
    return (labels[0], scores[0]) if len(labels) == len(scores) == 1 and len(names) == 2 else None


def written_dtype(text: pl.Series) -> pl.List:
    """What some first cells of text are as lists."""
    return LABELLED if text.str.contains(rf"""^\[*\s*\{{\s*(?:{_KEY})\s*:""").any() else NUMBERS


def to_lists(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Null where a cell holds no such list."""
    if cells.dtype == pl.Null:
        return cells.cast(dtype)
    if isinstance(cells.dtype, pl.Struct):
        return _pairs_of_fields(cells) if dtype == LABELLED else _from_spark(cells)
    if isinstance(cells.dtype, pl.Map):
        return to_lists(cells.map.entries(), dtype)
    if not is_list(cells.dtype):
        text = cells.cast(pl.String).str.strip_chars()
        return _pairs_in(text) if dtype == LABELLED else _numbers_in(text).cast(dtype)
    lists = cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells
    item = cast(Any, lists.dtype).inner
    if is_list(item):  # a batch of one row, as in [[0.1, 0.9]]
        return to_lists(only_item(lists), dtype)
    if isinstance(item, pl.Struct):
        label, score = map(pl.element().struct.field, _pair_fields(item) or ())
        pair = pl.struct(label=label.cast(pl.String), score=score.cast(pl.Float64, strict=False))
        return lists.list.eval(pair)
    return lists.cast(dtype, strict=False)


def longest(cells: pl.Series) -> int:
    """The most items that one of these cells has."""
    dtype = list_dtype(cells.dtype) or written_dtype(cells.cast(pl.String))
    return cast(int, to_lists(cells, dtype).list.len().max() or 0)


def only_item(lists: pl.Series) -> pl.Series:
    """Null where a list has more or fewer."""
    return _where(lists.list.len() == 1, lists.list.first())


def items_of(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False, keep_nulls=False)


def first_abbreviated(cells: pl.Series) -> int | None:
    """The first cell from which NumPy or PyTorch has left the middle out."""
    return next(iter(cells.str.contains(r"[\s,]\.\.\.[\s,]").arg_true()), None)


def one_hot_position(lists: pl.Series) -> pl.Series:
    """Where the 1 stands among zeros. Null for any other list."""
    ones, zeros = (lists.list.count_matches(flag) for flag in (1.0, 0.0))
    return _where((ones == 1) & (ones + zeros == lists.list.len()), lists.list.arg_max())


def as_single(cells: pl.Series, *, is_label: bool) -> pl.Series:
    """Typed lists where one value is wanted. Null where a list does not come down to one."""
    lists = to_lists(cells, list_dtype(cells.dtype) or NUMBERS)
    return _as_labels(lists) if is_label else only_item(lists)


def _as_labels(lists: pl.Series) -> pl.Series:
    """A list of one item is that item, and a one-hot list is its text. Any other is null."""
    sizes = lists.list.len()
    hot = pl.DataFrame({"size": sizes, "at": _where(sizes > 1, one_hot_position(lists))})
    forms = hot.drop_nulls().unique()
    texts = ["[" + "0, " * at + "1" + ", 0" * (size - at - 1) + "]" for size, at in forms.rows()]
    forms = forms.with_columns(text=pl.Series(texts, dtype=pl.String))
    written = hot.join(forms, on=["size", "at"], how="left", maintain_order="left")["text"]
    return written.fill_null(without_point(only_item(lists).fill_nan(None)))


def _where(holds: pl.Series, values: pl.Series) -> pl.Series:
    if not holds.has_nulls() and holds.all():
        return values
    return pl.select(pl.when(holds).then(values)).to_series().alias(values.name)


def _from_spark(cells: pl.Series) -> pl.Series:
    """Type 1 is dense and type 0 sparse."""
    parts = cells.struct.unnest()
    kind, values = parts["type"].cast(pl.Int64, strict=False), to_lists(parts["values"], NUMBERS)
    dense = _where(kind == 1, values)
    if not (kind == 0).any() or {"size", "indices"} - set(parts.columns):
        return dense
    sizes = _where(kind == 0, parts["size"].cast(pl.Int64, strict=False))
    return dense.fill_null(_densified(sizes, to_lists(parts["indices"], NUMBERS), values))


def _densified(sizes: pl.Series, indices: pl.Series, values: pl.Series) -> pl.Series:
    step = pl.element().diff().fill_null(1)
    is_sound = (
        sizes.is_between(1, _LONGEST_SPARSE)
        & (indices.list.len() == values.list.len())
        & (indices.list.max().fill_null(0) < sizes)
        & indices.list.eval(
            ((pl.element() >= 0) & (pl.element() % 1 == 0) & (step > 0)).fill_null(False)
        ).list.all()
    )
    dense = pl.repeat(None, len(sizes), dtype=NUMBERS, eager=True)
    for size in sizes.filter(is_sound).unique():
        is_this = (is_sound & (sizes == size)).fill_null(False)
        places = indices.filter(is_this)
        table = np.zeros((len(places), size))
        rows = np.arange(len(places)).repeat(places.list.len().to_numpy())
        table[rows, items_of(places).cast(pl.Int64)] = items_of(values.filter(is_this))
        spread = _where(is_this, is_this.cum_sum().cast(pl.Int64) - 1)
        dense = dense.fill_null(pl.Series(table).arr.to_list().gather(spread))
    return dense


def _numbers_in(text: pl.Series) -> pl.Series:
    if text.str.contains("(", literal=True).any():
        text = text.str.replace_all(_NUMPY_SCALAR, "$1")
        bare = text.str.replace(_CALL, "").str.replace(_ARGUMENTS, "")
        is_call = text.str.contains(_CALL + r"\[").fill_null(False)
        text = bare.zip_with(is_call, text.str.replace(r"^c\(", "("))
        if (is_sparse := text.str.contains(r"^\(\s*\d+\s*,\s*\[")).any():
            size, indices, values = text.str.extract_groups(_SPARSE).struct.unnest()
            sparse = _densified(size.cast(pl.Int64, strict=False), _split(indices), _split(values))
            return sparse.fill_null(_split(_where(~is_sparse, text)))
    return _split(text)


def _split(text: pl.Series) -> pl.Series:
    """Items between brackets, parted by commas or, where there is none, by spaces."""
    ends = text.str.head(1) + text.str.tail(1)
    inside = _where(ends.is_in(["[]", "{}", "()"]), text).str.strip_chars("[]{}() \t\r\n")
    has_commas = inside.str.contains(",", literal=True).fill_null(True)
    if not has_commas.all():
        spaced = _where(~has_commas, inside).str.replace_all(r"\s+", ",")
        inside = spaced.fill_null(inside)
    number = pl.element().str.strip_chars().cast(pl.Float64, strict=False)
    lists = inside.str.strip_suffix(",").str.split(",").list.eval(number)
    if not items_of(lists).has_nulls():
        return lists
    whole = lists.list.drop_nulls()
    return _where((whole.list.len() == lists.list.len()) | (inside == ""), whole)


def _pairs_of_fields(cells: pl.Series) -> pl.Series:
    pairs = (
        pl.struct(label=pl.lit(name), score=pl.nth(at).cast(pl.Float64))
        for at, name in enumerate(cells.struct.fields)
    )
    lists = cells.struct.unnest().select(pl.concat_list(pairs)).to_series()
    return _where(cells.is_not_null(), lists)


def _pairs_in(text: pl.Series) -> pl.Series:
    """From `[{"label": "cat", "score": 0.9}, ...]` or `{"cat": 0.9, ...}`."""

    def pairs(ends: str, item: str, label: str, score: str) -> pl.Series:
        cells = _where(text.str.head(1) + text.str.tail(1) == ends, text)
        name = pl.element().str.extract(label).str.replace(r"""^['"](.*)['"]$""", "$1")
        number = pl.element().str.extract(score).cast(pl.Float64, strict=False)
        return cells.str.extract_all(item).list.eval(pl.struct(label=name, score=number))

    text = text.str.replace_all(_NUMPY_SCALAR, "$1")
    label, score = rf"""['"]label['"]\s*:\s*({_KEY})\s*[,}}]""", rf"""['"]score['"]{_VALUE}"""
    entry = f"(?:{_KEY}){_VALUE}"
    mapped = pairs("{}", entry, f"^({_KEY})", f"^{entry}")
    return pairs("[]", r"\{[^{}]*\}", label, score).fill_null(mapped)
