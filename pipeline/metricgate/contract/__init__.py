"""A data contract in Pandera's YAML vocabulary, read strictly.

Pandera's own loader ignores misspelt keys, so a contract could check nothing unnoticed. Here every
key is either honoured or refused. Scalars arrive as text and are converted by the column's dtype.
"""

from metricgate.contract.checks import Check, Length, Members, Operand, Pattern, Range
from metricgate.contract.column import ColumnContract
from metricgate.contract.table import Contract

__all__ = [
    "Check",
    "ColumnContract",
    "Contract",
    "Length",
    "Members",
    "Operand",
    "Pattern",
    "Range",
]
