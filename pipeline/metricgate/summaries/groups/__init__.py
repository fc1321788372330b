"""The groups summary: all rows of a query, a series or an item are brought together, then reduced.

1. Each *side*, such as a run or its judgments, is spooled into partitions by its groups' keys.
2. A few partitions at a time are loaded, so that every group in memory is whole.
3. The task turns the sides into tables, and the terms aggregate those for each group.
4. The result is summarised into slices as any rows are.
"""

from metricgate.summaries.groups.declaration import Groups, Seen, Tables
from metricgate.summaries.groups.spool import GROUP

__all__ = ["GROUP", "Groups", "Seen", "Tables"]
