"""Settings of the steps that prepare a cohort. Each field is a flag of the same name."""

from dataclasses import dataclass
from typing import Annotated, Literal

from herit.core.errors import InputError
from herit.core.settings import Flag, Settings


@dataclass(frozen=True)
class PcaOptions(Settings):
    """Which components to find, on which SNPs, and how to cluster people on them."""

    TITLE = "Components"

    pcs: Annotated[int, Flag("How many components.", low=1, high=1000)] = 10
    prune_r2: Annotated[
        float | None, Flag("First drop SNPs until no near pair is above this r2.", low=0, high=1)
    ] = None
    prune_kb: Annotated[float | None, Flag("Window of pruning (default 1000).", low=1e-3)] = None
    clusters: Annotated[int | None, Flag("Part people into so many clusters.", low=2)] = None
    cluster_pcs: Annotated[
        int | None, Flag("Cluster on so many components (default: --clusters less 1).", low=1)
    ] = None
    solver: Annotated[
        Literal["auto", "grm", "matrix-free"], Flag("Make the GRM, or pass over the SNPs.")
    ] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prune_kb is not None and self.prune_r2 is None:
            raise InputError("--prune-kb sets the window of pruning. Give --prune-r2 too.")
        if self.cluster_pcs is not None and self.clusters is None:
            raise InputError("--cluster-pcs sets how people are clustered. Give --clusters too.")
        if (self.cluster_pcs or 0) > self.pcs:
            raise InputError(f"--cluster-pcs is {self.cluster_pcs}. Raise --pcs to as many.")
