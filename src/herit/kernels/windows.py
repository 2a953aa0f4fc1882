"""Kernels that walk along a chromosome: the ends of windows, and thinning."""

from herit.data.arrays import Index, Mask, Vector
from herit.kernels import kernel


@kernel
def window_ends(position: Vector, reach: float, ends: Index) -> None:
    """For each of the sorted positions, the index of the first that is over `reach` past it."""
    end = 0
    for j in range(len(position)):
        while end < len(position) and position[end] - position[j] <= reach:
            end += 1
        ends[j] = end


@kernel
def drop_partners(losers: Index, winners: Index, kept: Mask) -> None:
    """Go through pairs in order, and drop the loser of each whose winner is still kept."""
    for pair in range(len(losers)):
        if kept[winners[pair]]:
            kept[losers[pair]] = False
