"""What metrics may ask of a contrasted column."""

from typing import Literal

import polars as pl

# The columns of a bin. A size is how many rows of equal weight would say as much as the slice's.
SHARE, REFERENCE_SHARE = pl.col("share"), pl.col("reference_share")
SIZE, REFERENCE_SIZE = pl.col("size"), pl.col("reference_size")
IS_MISSING, IS_OF_NUMBERS = pl.col("is_missing"), pl.col("bin").is_not_null()

# In place of a number of bins: those below, within and above the reference's numbers.
BY_RANGE = 0

# Of a slice. Only `size` counts missing values. The first side's moments come with replicates.
OfASide = Literal["size", "numbers", "least", "greatest", "variance", "kurtosis"]
# Between the two distribution functions.
OfBoth = Literal["largest_gap", "area", "is_text"]
