"""How far an interval reaches, at any level. One formula serves all values.

Wilson's interval asks which true shares could have given the sample, using the variance that each
of them would have. This does the same for any value: a true value further out is the sample mixed
with rows of the worst kind, which also adds variance. For a plain proportion it is Wilson's.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from metricgate.core.tables import INTERVAL_SHAPE
from metricgate.intervals.quantiles import Flags, Floats, student_quantile


@dataclass(frozen=True)
class Shapes:
    """An array entry for each value. NaN marks what does not apply to one."""

    error: Floats  # the standard error
    centre: Floats
    freedom: Floats  # of the standard error; a plain proportion has none
    excess: Floats  # how far noise alone may have raised the value
    units: Floats  # one unit of the worst kind takes it one part in so many of the way to an end
    step_below: Floats  # how far one row of the worst kind moves it
    step_above: Floats
    room_below: Floats  # how far nothing but such rows would
    room_above: Floats

    @property
    def is_wilson(self) -> Flags:
        return np.isnan(self.freedom) & (self.error >= 0)

    @property
    def trials(self) -> Floats:
        """Of a plain proportion, or of a multiple of one."""
        trials = (self.room_below + self.room_above) / (self.step_below + self.step_above)
        return np.where(self.is_wilson, trials, np.nan)

    def arms(self, z: Floats, corrected: Flags | bool = False) -> tuple[Floats, Floats]:
        """How far the interval reaches below and above the centre, at the normal quantile z.

        `corrected` marks levels that were raised for the number of comparisons. So far out,
        Wilson's interval is too short towards the nearer end, and the arcsine interval is not.
        """
        reach = self.error * np.where(self.is_wilson, z, student_quantile(z, self.freedom))
        below = self._arm(z, reach, self.step_below, self.room_below, self.room_above, corrected)
        above = self._arm(z, reach, self.step_above, self.room_above, self.room_below, corrected)
        return self._within(below + self.excess, self.room_below), self._within(
            above, self.room_above
        )

    def _within(self, arm: Floats, room: Floats) -> Floats:
        """A room far smaller than the error is that of a formula which turns back, and no bound."""
        # Rounding must not leave it just short of the end, and so prove `gap > 0`.
        arm = np.where(10 * room >= self.error, np.minimum(arm, room * (1 + 1e-13)), arm)
        return np.where(np.isnan(self.error), np.nan, arm)

    def _arm(
        self,
        z: Floats,
        reach: Floats,
        step: Floats,
        room: Floats,
        behind: Floats,
        corrected: Flags | bool,
    ) -> Floats:
        per_room, span = np.where(room > 0, 1 / room, 0.0), room + behind
        pull = z * z * step
        lean, squeeze = pull - reach**2 * per_room, 1 + pull * per_room
        arm: Floats = (lean + np.sqrt(lean**2 + 4 * squeeze * reach**2)) / (2 * squeeze)
        if np.any(corrected):
            angle = np.arcsin(np.sqrt(room / span)) - z / (2 * np.sqrt(self.trials))
            arcsine = room - span * np.sin(np.maximum(angle, 0)) ** 2
            arm = np.where(corrected, np.fmax(arm, arcsine), arm)
        # Only a proportion's variance is known at every true value. Others get the longest of:
        per_behind = np.where(behind > 0, 1 / np.maximum(behind, self.error), 0.0)
        floors = (
            reach,
            _on_log_scale(reach, per_room, per_behind),
            -room * np.expm1(-pull * per_room),  # what a sample without any such row leaves open
            room * z * z / (self.units + z * z),  # the same for whole units
        )
        return np.where(self.is_wilson, arm, reduce(np.fmax, floors, arm))

    def columns(self) -> dict[str, Floats]:
        """As the metrics table keeps them.

        A proportion's `standard_error` is a quarter of Wilson's width at z = 2. Unlike the
        textbook error, it is never 0.
        """
        quarter = sum(self.arms(np.full_like(self.error, 2.0))) / 4
        stored = {name: getattr(self, name.removeprefix("interval_")) for name in INTERVAL_SHAPE}
        return stored | {"standard_error": np.where(self.is_wilson, quarter, self.error)}

    def where(self, chosen: Flags, otherwise: "Shapes") -> "Shapes":
        pairs = zip(vars(self).values(), vars(otherwise).values(), strict=True)
        return Shapes(*(np.where(chosen, own, other) for own, other in pairs))

    def unless(self, withheld: Flags) -> "Shapes":
        """Without a standard error, the arms are NaN."""
        return replace(self, error=np.where(withheld, np.nan, self.error))


def _on_log_scale(reach: Floats, per_room: Floats, per_behind: Floats) -> Floats:
    """Lay `reach` out on the scale log(room behind / room ahead), and map it back.

    That is the logit for a share, atanh for a correlation and the log for a range with one end.
    """
    slope = per_room + per_behind
    growth = np.expm1(np.minimum(reach * slope, 700))
    return growth / (slope + growth * per_room)


def plain(error: Floats, centre: Floats) -> Shapes:
    """Intervals of so many standard errors to either side."""
    none, zero = np.full_like(error, np.nan), np.zeros_like(error)
    return Shapes(error, centre, np.full_like(error, 1e9), zero, none, zero, zero, none, none)


def of_stored(frame: pl.DataFrame) -> Shapes:
    """From rows of the metrics table. Format 1 has only a standard error, and maybe the ends."""
    kept = {name.removeprefix("interval_"): numbers(frame, name) for name in INTERVAL_SHAPE}
    error, value = numbers(frame, "standard_error"), numbers(frame, "value")
    of_proportion = np.sqrt(kept["step_below"] * kept["room_above"])
    kept["error"] = np.where(np.isnan(kept["freedom"]), of_proportion, error)
    middle = (numbers(frame, "low") + numbers(frame, "high")) / 2
    older = plain(error, np.where(np.isnan(middle), value, middle))
    return older.where(np.isnan(kept["centre"]), Shapes(**kept))


def numbers(frame: pl.DataFrame, column: str) -> Floats:
    """A column with NaN for null, or all NaN if it is absent."""
    if column not in frame.columns:
        return np.full(frame.height, np.nan)
    return frame[column].cast(pl.Float64).to_numpy()
