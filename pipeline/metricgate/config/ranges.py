"""Finds a condition that no data could fail, as when a share is written in percent."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, permutations
from math import inf

from metricgate.core.job import CustomMetric, Evaluation
from metricgate.language import references, render, walk
from metricgate.language.compiler import TOLERANCE
from metricgate.language.nodes import (
    Aggregate,
    Arithmetic,
    Comparison,
    Logic,
    MetricUse,
    Node,
    Number,
    Unary,
)
from metricgate.language.spans import Span, apply
from metricgate.metrics.registry import find

# A formula multiplied out: the factor of each term. What stands on both sides then cancels.
_Sum = dict[Node, float]
_ONE = Number(1)


def futile_limit(expect: Node, evaluation: Evaluation) -> str | None:
    """What is wrong with the first limit that could not do its job, if there is one."""
    has_probabilities = all(model.score_type == "probability" for model in evaluation.models)
    return next(_problems(expect, _Ranges(evaluation.custom_metrics, has_probabilities)), None)


@dataclass
class _Ranges:
    """Between what a formula lies, given the ranges that its metrics declare."""

    customs: Mapping[str, CustomMetric]
    has_probabilities: bool
    known: dict[Node, Span] = field(default_factory=dict)

    def of(self, node: Node) -> Span:
        terms = _terms(node)
        return self._least(terms), 0.0 - self._least(_combined((terms, -1)))

    def _least(self, terms: _Sum) -> float:
        least = sum(factor * self._of_term(term)[factor < 0] for term, factor in terms.items())
        aggregates = (term for term in terms if isinstance(term, Aggregate))
        for high, low in permutations(aggregates, 2):
            if (shared := min(terms[high], -terms[low])) > 0 and _is_never_below(high, low):
                rest = _combined((terms, 1), ({high: 1, low: -1}, -shared))
                return max(least, self._least(rest))
        return float(least)

    def _of_term(self, term: Node) -> Span:
        if term not in self.known:
            low, high = self._work_out(term)
            self.known[term] = float(low), float(high)
        return self.known[term]

    def _work_out(self, term: Node) -> Span:
        match term:
            case Number():
                return term.value, term.value
            case MetricUse() if custom := self.customs.get(term.metric.name):
                return self.of(custom.formula)
            case MetricUse() if metric := find(term.metric.name):
                if metric.is_score and self.has_probabilities:
                    return 0, 1
                return (
                    -inf if metric.low is None else metric.low,
                    inf if metric.high is None else metric.high,
                )
            case Aggregate(which="std"):
                low, high = self.of(term.operand)
                return 0, high - low
            case Aggregate():
                return self.of(term.operand)
            case Unary():
                return apply(term.operator, self.of(term.operand))
            case Arithmetic(operator="/") if self.of(term.right)[0] >= 0:
                return self._of_ratio(term)
            case Arithmetic():
                return apply(term.operator, self.of(term.left), self.of(term.right))
        return -inf, inf

    def _of_ratio(self, ratio: Arithmetic) -> Span:
        """A part over its whole is at most 1, and a change over its start at least -1."""
        low, high = apply("/", self.of(ratio.left), self.of(ratio.right))
        for bound in (-1, 1):
            scaled = Arithmetic("*", Number(bound), ratio.right)
            below, above = self.of(Arithmetic("-", ratio.left, scaled))
            low = max(low, bound) if below >= 0 else low
            high = min(high, bound) if above <= 0 else high
        return low, high


def _problems(expect: Node, ranges: _Ranges) -> Iterator[str]:
    for part in walk(expect):
        if isinstance(part, Comparison) and references(part):
            yield from _lost_in_noise(part)
            if _never_fails(part, ranges):
                yield f"{render(part)} can never fail, as {_cause(part, ranges)}"
        elif isinstance(part, Logic) and part.operator == "or":
            parts = (each for each in part.operands if isinstance(each, Comparison))
            ordered = [each for each in parts if each.operator[0] in "<>" and references(each)]
            for one, other in combinations(dict.fromkeys(ordered), 2):
                # Where two margins add up to more than 0, one of them is above 0.
                if ranges.of(Arithmetic("+", _margin(one), _margin(other)))[0] > 0:
                    yield (
                        f"{render(one)} or {render(other)} can never fail, as one of the two "
                        "always holds. To ask for both, write and."
                    )


def _lost_in_noise(comparison: Comparison) -> Iterator[str]:
    for side in (comparison.left, comparison.right):
        if isinstance(side, Number) and 0 < abs(side.value) <= TOLERANCE:
            yield (
                f"comparisons forgive {TOLERANCE:g}, so they cannot tell {side.value:g} from 0. "
                "Scale the metric up, as in 1e15 * mse <= 1."
            )


def _never_fails(comparison: Comparison, ranges: _Ranges) -> bool:
    """The very edge of one value's range is allowed: `recall >= 0` asks that recall is defined."""
    low, high = ranges.of(_margin(comparison))
    if comparison.operator in ("==", "!="):
        return bool(low == high == 0 if comparison.operator == "==" else not low <= 0 <= high)
    mentions = sum(isinstance(part, MetricUse) for part in walk(comparison))
    return bool(low > 0 or (low == 0 and mentions > 1 and "=" in comparison.operator))


def _cause(comparison: Comparison, ranges: _Ranges) -> str:
    parts = list(walk(comparison))
    bare = [abs(p.value) for p in parts if isinstance(p, Number) and not p.in_percent]
    largest, named = max(bare, default=0), references(comparison)[0]
    extremes = {part.which for part in parts if isinstance(part, Aggregate)}
    low, high = ranges.of(named)
    is_share = high < inf or any(isinstance(p, Arithmetic) and p.operator == "/" for p in parts)
    hint = ""
    if is_share and largest >= 1:
        hint = f" Shares are fractions: for {largest:g} percent, write {largest:g}%."
    if {"min", "max"} <= extremes and largest < 2:
        return f"max is never below min. Are the two the right way round?{hint * (largest == 1)}"
    if parts.count(named) > 1 and len(references(comparison)) == 1 and not extremes:
        return (
            f"it compares {named} with itself. For another value, use a prefix such as previous. "
            "or baseline., or overall. with for_each."
        )
    return f"{named.metric} lies between {low:g} and {high:g}.{hint}"


def _margin(comparison: Comparison) -> Node:
    """What must be above 0 for an inequality to hold."""
    sides = (comparison.left, comparison.right)
    return Arithmetic("-", *(sides[::-1] if "<" in comparison.operator else sides))


def _is_never_below(high: Aggregate, low: Aggregate) -> bool:
    are_alike = high.operand == low.operand and "std" not in (high.which, low.which)
    return are_alike and (high.which == "max" or low.which == "min")


def _terms(node: Node) -> _Sum:
    match node:
        case Number():
            return _combined(({_ONE: 1}, node.value))
        case Unary(operator="-"):
            return _combined((_terms(node.operand), -1))
        case Arithmetic():
            left, right = _terms(node.left), _terms(node.right)
            match node.operator:
                case "+" | "-":
                    return _combined((left, 1), (right, 1 if node.operator == "+" else -1))
                case "*" if left.keys() == {_ONE}:
                    return _combined((right, left[_ONE]))
                case "*" | "/" if right.keys() == {_ONE}:
                    return _combined(
                        (left, right[_ONE] if node.operator == "*" else 1 / right[_ONE])
                    )
    return {node: 1}


def _combined(*parts: tuple[_Sum, float]) -> _Sum:
    total: defaultdict[Node, float] = defaultdict(float)
    for terms, times in parts:
        for term, factor in terms.items():
            total[term] += times * factor
    return {term: factor for term, factor in total.items() if factor}
