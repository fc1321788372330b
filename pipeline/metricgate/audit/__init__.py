"""Questions about stored runs, answered as data: what moved, and does it still hold?"""

from metricgate.audit.diff import UNCOMPARED, Diff, diff
from metricgate.audit.verify import UNVERIFIED, Verification, verify

__all__ = ["UNCOMPARED", "UNVERIFIED", "Diff", "Verification", "diff", "verify"]
