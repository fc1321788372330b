"""Judges metric values by the rules: one check per rule, model and slice."""

from metricgate.rules.judging import judge, judge_input, verdict

__all__ = ["judge", "judge_input", "verdict"]
