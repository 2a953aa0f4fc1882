"""Tables of people, which have `fid` and `iid`."""

import polars as pl

from herit.core.errors import InputError, examples
from herit.core.settings import Location

NO_FID = "0"
"""Everyone's FID where a file has none, as in PLINK 2."""


def some_people(people: pl.DataFrame) -> str:
    """The IDs of the first few, for a message."""
    return examples(map(" ".join, people.select(pl.col("^[fi]id$")).iter_rows()))


def refuse_repeats(path: Location, people: pl.DataFrame) -> None:
    if (twice := people.filter(people.is_duplicated()).unique(maintain_order=True)).height:
        raise InputError(
            f"{path}: it lists the same person twice ({some_people(twice)}). "
            "Give each their own FID and IID."
        )


def rows_of(people: pl.DataFrame, among: pl.DataFrame) -> pl.Series:
    """Each person's row in another table, or null."""
    rows = people.join(among.with_row_index(), ["fid", "iid"], "left", maintain_order="left")
    return rows["index"].cast(pl.Int64)
