"""Joining GRMs of separate SNPs, such as those of each chromosome.

A GRM is a sum over a divisor, so the joint GRM is `sum_c D_c A_c / sum_c D_c`, pair by pair.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np
import polars as pl

from herit.data.chromosomes import autosome_number
from herit.data.estimate import number
from herit.data.grm import Grm, SnpSums, StoredGrm, lower_triangle, symmetric, triangle_size
from herit.data.grouping import grouped
from herit.data.people import some_people
from herit.errors import InputError, counted, examples


def shared_people(grms: Sequence[StoredGrm]) -> tuple[pl.DataFrame, list[str]]:
    """The people who are in every GRM, in the order of the first, and a note on the rest."""
    people = grms[0].people
    for grm in grms[1:]:
        both = people.join(grm.people, ["fid", "iid"], "semi", maintain_order="left")
        if not both.height:
            own, others = some_people(grm.people), some_people(people)
            raise InputError(
                f"{grm.source}: none of its people ({own}) is in the GRMs before it ({others}). "
                "Use the same IDs in all."
            )
        people = both
    lost = pl.concat(grm.people for grm in grms).n_unique() - people.height
    return people, [f"{counted(lost, 'person', 'people')} dropped: not in every GRM"] * bool(lost)


def by_column(grms: Sequence[StoredGrm]) -> dict[str, list[StoredGrm]]:
    """The GRMs to join for each column of their model. Those of other programs make one."""
    if sparse := [grm.source for grm in grms if grm.kind == "pedigree"]:
        raise InputError(
            f"{sparse[0]}: a sparse GRM lacks most pairs, so it cannot be merged. Merge the full "
            "GRMs, and make the result sparse with `sparse`."
        )
    columns = _columns(grms)
    for first, *rest in columns.values():
        if other := next((grm for grm in rest if grm.kind != first.kind), None):
            raise InputError(
                f"{other.source}: this GRM is of the kind {other.kind}, and {first.source} is "
                f"{first.kind}. Fit them side by side with `mgrm`."
            )
    return columns


def _columns(grms: Sequence[StoredGrm]) -> dict[str, list[StoredGrm]]:
    ours = [(grm, grm.sums) for grm in grms if grm.sums and grm.sums.column]
    designs = [(m.model, m.alpha, m.h2_maf, list(m.set_sizes)) for _, m in ours]
    for (grm, _), design in zip(ours, designs, strict=True):
        if design != designs[0]:
            raise InputError(
                f"{grm.source}: its model, alpha or bins differ from those of "
                f"{ours[0][0].source}. Make all with the same options, and with `maf_bins` that "
                "leave 100 SNPs in each bin. Or give `herit.grm` all chromosomes at once, with @."
            )
    columns = grouped((grm for grm, _ in ours), lambda grm: grm.name)
    if len(ours) == len(grms):
        return columns
    if len(columns) > 1:
        raise InputError(
            f"{examples(columns)} are separate columns of a model, and other files do not say "
            "which column they are. Merge one column at a time."
        )
    return {"base" if grms[0].kind == "additive" else grms[0].kind: list(grms)}


def merged_sums(columns: dict[str, list[StoredGrm]]) -> dict[str, SnpSums | None]:
    """The sums over SNPs of each joint GRM, where those of every part are known."""
    parts = {name: [f.sums for f in grms if f.sums] for name, grms in columns.items()}
    if any(not grm.sums for grms in columns.values() for grm in grms):
        return dict.fromkeys(columns)
    if any(not sums.column for own in parts.values() for sums in own):
        return {
            name: SnpSums(sum(m.weight for m in own), sum(m.n_snps for m in own))
            for name, own in parts.items()
        }
    # Counts of the model's SNPs repeat in each column of a chromosome, and a column can be absent
    # from one. So each chromosome is counted once, whichever columns it has.
    counts = (Counter((m.model_snps, *m.set_sizes.values()) for m in own) for own in parts.values())
    n_snps, *sizes = np.array(list(reduce(or_, counts).elements())).sum(0).tolist()
    return {
        name: replace(
            own[0],
            weight=sum(m.weight for m in own),
            n_snps=sum(m.n_snps for m in own),
            model_snps=n_snps,
            squares=number(np.array([m.squares for m in own], float).sum()),
            set_weights={s: sum(m.set_weights[s] for m in own) for s in own[0].set_weights},
            set_sizes=dict(zip(own[0].set_sizes, sizes, strict=True)),
            chromosomes=sorted({c for m in own for c in m.chromosomes}, key=autosome_number)
            if all(m.chromosomes for m in own)
            else [],
        )
        for name, own in parts.items()
    }


def merge(name: str, parts: Iterable[Grm], people: pl.DataFrame) -> Grm:
    """Join GRMs that have their divisors, and the same people in the same order."""
    total, divisor = np.zeros((2, triangle_size(people.height)))
    for part in parts:
        if part.divisor is None:
            raise InputError(
                f"{part.name}: its count of SNPs is not known, so it cannot be merged. Give GRMs "
                "from `herit.grm` or from files."
            )
        total += np.multiply(lower_triangle(part.values), part.divisor, dtype=np.float64)
        divisor += part.divisor
    np.divide(total, divisor, out=total, where=divisor > 0)
    return Grm(name, symmetric(total, people.height), people, divisor.astype(np.float32))
