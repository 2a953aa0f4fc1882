"""What an estimator returns. Each estimator adds its own fields in a subclass."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

    from herit.data.arrays import Matrix, Vector
    from herit.data.estimate import Estimate
else:  # msgspec reads the annotations, and `--help` must not load SciPy
    Estimate = Any

IDENTITY = ("trait", "trait2", "method", "model", "variant")


@dataclass(frozen=True, kw_only=True)
class Component:
    """One column of a model.

    Attributes
    ----------
    tau, contribution
        Its coefficient, and the h2 that this adds. A column that left the fit has neither.
    tau_star
        `tau * sd(a) * M / h2`, over the `M` heritability SNPs (Gazal et al. 2017).
    h2, share, snp_share, enrichment
        Where the column stands for a set of SNPs: their h2 from all columns, their share of all
        h2 and of all SNPs, and the first share over the second.
    excess
        Their h2 beyond a fair share, `h2 - snp_share * (all h2)`, which `enrichment_p` tests.
    informative_blocks
        The effective count of jackknife blocks that `tau` rests on.

    Examples
    --------
    >>> fit = herit.he(y, geno, "baseline", herit.ModelOptions(annot=annot)).fits[0]
    >>> base, coding = fit.components
    >>> coding.name, round(base.enrichment, 6)
    ('coding', 1.0)
    """

    name: str
    h2: float | None = None
    h2_se: float | None = None
    tau: float | None = None
    tau_se: float | None = None
    tau_p: float | None = None
    tau_star: float | None = None
    tau_star_se: float | None = None
    contribution: float | None = None
    contribution_se: float | None = None
    snp_share: float | None = None
    share: float | None = None
    share_se: float | None = None
    enrichment: float | None = None
    enrichment_se: float | None = None
    enrichment_p: float | None = None
    excess: float | None = None
    excess_se: float | None = None
    informative_blocks: float | None = None


@dataclass(frozen=True, kw_only=True)
class Quintile:
    """The heritability SNPs at which the continuous annotation `name` is from `low` to `high`.

    `quintile` counts from 1, at the lowest values. The other fields are as in a `Component`.
    """

    name: str
    quintile: int
    low: float
    high: float
    snp_share: float | None = None
    h2: float | None = None
    h2_se: float | None = None
    share: float | None = None
    share_se: float | None = None
    enrichment: float | None = None
    enrichment_se: float | None = None
    enrichment_p: float | None = None
    excess: float | None = None
    excess_se: float | None = None


@dataclass(frozen=True, kw_only=True)
class Fit:
    """One model fitted to one trait. A fit that did not converge has no estimates.

    An estimate `x` has its standard error in `x_se`. Each estimator adds fields of its own.

    Attributes
    ----------
    h2, h2_low, h2_high
        SNP heritability, and a 95% interval. It covers `chromosomes`, and has a `scale` where the
        trait is known to be binary.
    k
        The count of the model's fitted parameters, alpha too, without the intercept.
    variant
        The annotation that a `+1fun` model picked.
    custom_annotations
        Marks a published model's name on annotations other than its own.
    tau, covariance, jackknife
        The coefficients of `components` as arrays, with their errors.

    Examples
    --------
    >>> fit = herit.he(y, geno, "gcta").fits[0]
    >>> fit.h2_low < fit.h2 < fit.h2_high, fit.covariance.shape
    (True, (1, 1))
    """

    trait: str
    method: str
    model: str
    variant: str | None = None
    converged: bool = True
    h2: float | None = None
    h2_se: float | None = None
    h2_low: float | None = None
    h2_high: float | None = None
    h2_liability: float | None = None
    h2_liability_se: float | None = None
    chromosomes: str | None = None
    scale: str | None = None
    custom_annotations: bool = False
    n: float | None = None
    n_snps: int | None = None
    k: int | None = None
    logl: float | None = None
    aic: float | None = None
    alpha: float | None = None
    alpha_se: float | None = None
    components: tuple[Component, ...] = ()
    quintiles: tuple[Quintile, ...] = ()
    notes: tuple[str, ...] = ()
    estimate: "Estimate | None" = field(default=None, compare=False, repr=False)

    @property
    def tau(self) -> "Vector | None":
        """The coefficient of each of `components`. That of a column which left the fit is 0."""
        return None if self.estimate is None else self.estimate.values

    @property
    def covariance(self) -> "Matrix | None":
        """That of `tau`. The SE of a small annotation can be larger than its diagonal gives."""
        return None if self.estimate is None else self.estimate.covariance

    @property
    def jackknife(self) -> "Matrix | None":
        """`tau` with each block (row) left out, for the estimators on summary statistics."""
        return None if self.estimate is None else self.estimate.jackknife


Row = Mapping[str, Any]


def chromosomes_of(snps: "pl.DataFrame") -> str | None:
    """The chromosomes of a table of SNPs, if it tells them."""
    return chromosome_ranges(snps["chrom"].drop_nulls().unique())


def chromosome_ranges(chromosomes: Iterable[int | str]) -> str | None:
    """Chromosomes as `chr` takes them, such as "1-5,22" or "1A,1B"."""
    from herit.data.chromosomes import autosome_number, chromosome_label

    labels = {chromosome_label(c) if isinstance(c, int) else c for c in chromosomes}
    names = sorted((c for c in labels if isinstance(c, str)), key=autosome_number)
    numbers = sorted(c for c in labels if isinstance(c, int))
    steps = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = [[chrom for _, chrom in run] for _, run in steps]
    ranges = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return ",".join([*ranges, *names]) or None


def components_and_sums(fit: Fit) -> tuple[Component, ...]:
    """A fit's components and, of a fit on GRMs, its further sets of SNPs."""
    return (*fit.components, *getattr(fit, "sums", ()))


def fit_row(fit: Fit) -> Row:
    """A fit's single values."""
    values = {name: value for name, value in vars(fit).items() if not isinstance(value, tuple)}
    del values["estimate"]
    return {name: values[name] for name in IDENTITY if name in values} | values


def part_rows(fits: Iterable[Fit], parts: str) -> list[Row]:
    """A row for each of the fits' `components`, or of other such parts, after the fit's names."""
    return [
        {name: getattr(fit, name) for name in IDENTITY if hasattr(fit, name)} | asdict(part)
        for fit in fits
        for part in getattr(fit, parts, ())
    ]
