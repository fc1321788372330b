"""Takes a comparison apart into claims that have no corner, and so can have an interval.

The claim is that left minus right, the margin, lies on the side of 0 where it was measured. `min`,
`max` and `abs` each choose between values, and which one wins is itself uncertain. So `min(x) > 1`
must hold for every group, and `min(x) < 1` for some group; `abs(x) < 1` for both x and -x, and
`abs(x) > 1` for one of them. Each chance to find "some" is paid for by a wider interval.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import polars as pl

from metricgate.language import map_references, references, rewrite, walk
from metricgate.language.nodes import Aggregate, Arithmetic, Call, MetricUse, Node, Number, Unary
from metricgate.rules.operands import Operands, aggregates, evaluate, value_column

_NUDGE = 1e-4


@dataclass(frozen=True)
class Claims:
    """A row for each claim, with the values of the margin's leaves.

    `side` is that of 0 where the margin is claimed to be, and `chances` counts the ways in which
    luck could prove it. A check is proved when each `branch` has a `witness` whose claims all are.
    """

    margin: Node
    frame: pl.DataFrame
    # For each measured value in the margin: its rows, and the column that says which is a claim's.
    read: Mapping[MetricUse, tuple[pl.DataFrame, str]] = field(default_factory=dict)
    signs: tuple[MetricUse, ...] = ()  # what stands for each abs, outermost first


def is_abs(node: Node) -> bool:
    return isinstance(node, Unary) and node.operator == "abs"


def with_signs(claims: Claims) -> Claims:
    """Put a sign in the place of each `abs`, but for those inside `min` and `max`."""
    parts = walk(claims.margin, stop=lambda part: isinstance(part, Aggregate))
    corner = next(filter(is_abs, parts), None)
    if not isinstance(corner, Unary):
        return claims
    sign = MetricUse(Call(f"sign {len(claims.signs)}"))
    signed: Node = Arithmetic("*", sign, corner.operand)
    measured = pl.when(evaluate(corner.operand) < 0).then(-1.0).otherwise(1.0)
    frame = claims.frame.with_columns(measured.alias(value_column(sign)))
    if _needs_its_sign(corner, claims.margin):
        # The measured sign alone, and no value where an interval reaches past 0.
        signed = Arithmetic("*", Unary("sqrt", signed), Unary("sqrt", signed))
    else:
        larger = Arithmetic("+", Arithmetic("*", corner, Number(1 + _NUDGE)), Number(_NUDGE**2))
        gain = evaluate(_swapped(claims.margin, {corner: larger})) - evaluate(claims.margin)
        frame = frame.with_columns(helps=(gain * pl.col("side") > 0).fill_null(False))
        mirrored = frame.filter(helps=False).with_columns(-pl.col(value_column(sign)))
        frame = frame.with_columns(pl.col("chances") * (1 + pl.col("helps"))).vstack(mirrored)
    margin = _swapped(claims.margin, {corner: signed})
    return with_signs(replace(claims, margin=margin, frame=frame, signs=(*claims.signs, sign)))


def with_groups(claims: Claims, members: Operands) -> Claims:
    """A claim for each way to put one of a check's groups in the place of each `min` and `max`."""
    extremes = aggregates(claims.margin)
    positions = range(len(extremes))
    frame = claims.frame.with_columns(
        _any_will_do(claims.margin, extremes, each).alias(f"any {i}")
        for i, each in enumerate(extremes)
    )
    read, operands = dict(claims.read), {}
    for i, extreme in enumerate(extremes):
        member = f"member {i}"
        own = {r: MetricUse(r.metric, (Call(member), *r.scopes)) for r in references(extreme)}
        read |= {own[each]: (members.read[each], member) for each in own}
        operands[extreme] = map_references(extreme.operand, own.__getitem__)
        options = members.frame.with_row_index(member).select(
            "check",
            member,
            pl.col("group").alias(f"group {i}"),
            *(pl.col(value_column(each)).alias(value_column(own[each])) for each in own),
        )
        frame = frame.join(options, on="check", maintain_order="left_right")
    for i, j in combinations(positions, 2):
        if extremes[i].operand == extremes[j].operand:  # a group is not compared with itself
            frame = frame.filter(pl.col(f"member {i}") != pl.col(f"member {j}"))
    frame = frame.with_columns(
        witness=pl.struct(pl.when(f"any {i}").then(f"member {i}") for i in positions).rank("dense"),
        groups=pl.concat_str((f"group {i}" for i in positions), separator=" and "),
    ).with_columns(chances=pl.col("chances") * pl.col("witness").n_unique().over("branch"))
    return replace(claims, margin=_swapped(claims.margin, operands), frame=frame, read=read)


def _swapped(margin: Node, parts: Mapping[Aggregate, Node] | Mapping[Unary, Node]) -> Node:
    """What stands inside another `min` or `max` is another value, however it is written."""
    swaps: dict[Node, Node] = {each: each for each in aggregates(margin)}
    swaps.update(parts.items())
    return rewrite(margin, swaps.get)


def _needs_its_sign(corner: Unary, margin: Node) -> bool:
    """Whether the other sign makes no sense of the margin, as in a divisor or under a root."""
    for part in walk(margin):
        match part:
            case Arithmetic(operator="/", right=inner) | Unary("ln" | "sqrt", inner):
                if corner in walk(inner, stop=lambda node: isinstance(node, Aggregate)):
                    return True
    return False


def _any_will_do(margin: Node, extremes: Sequence[Aggregate], extreme: Aggregate) -> pl.Expr:
    """Whether a more extreme value would strengthen the claim, so that one group can prove it."""

    def nudged(outwards: float) -> pl.Expr:
        # All move a little, since at min(x) = 0 a ratio does not depend on max(x).
        moved = {}
        for each in extremes:
            size = Arithmetic("+", Unary("abs", each), Number(_NUDGE**2))
            times = Number(_NUDGE * (1 + outwards * (each == extreme)))
            moved[each] = Arithmetic("+", each, Arithmetic("*", size, times))
        return evaluate(_swapped(margin, moved))

    change = nudged(0.5 if extreme.which == "max" else -0.5) - nudged(0)
    return (change * pl.col("side") > 0).fill_null(False)
