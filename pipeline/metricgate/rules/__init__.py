"""Judges metric values by the rules: one check per rule, model and slice."""

from metricgate.rules.inputs import judge_inputs
from metricgate.rules.judging import judge, verdict

__all__ = ["judge", "judge_inputs", "verdict"]
