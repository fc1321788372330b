"""Questions about stored runs, answered as data: what moved, and does it still hold?"""

from metricgate.audit.diff import TOLERANCE, Diff, diff
from metricgate.audit.verify import Verification, verify

__all__ = ["TOLERANCE", "Diff", "Verification", "diff", "verify"]
