"""The base of the option classes, and the options that several functions share.

Modules in `settings` import nothing heavy, so that `--help` is quick.
"""

from dataclasses import dataclass, fields
from functools import cache, cached_property
from itertools import islice
from numbers import Real
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from herit.errors import InputError

Location = str | Path
Source = str | Path | Any
"""A path, or data in its place: a frame, an array or an earlier result."""
Lists = Source | tuple[Source, ...] | None
"""A list of people or SNPs, or several that count as one list of all their rows."""
WHOLE_NUMBERS = (int, int | None, tuple[int, ...])
NUMBERS = (float, float | None, tuple[float, ...])


class InMemory:
    """Data that was given in place of a path, with the `name` of the parameter that took it.

    Where a path would show, in messages and in saved settings, a short description does.
    Two are equal if their contents are.
    """

    def __init__(self, value: Any, name: str) -> None:
        self.value, self.name = value, name

    @cached_property
    def checksum(self) -> str:
        import joblib

        return str(joblib.hash(self.value))

    def __repr__(self) -> str:
        shape = getattr(self.value, "shape", None)
        size = (len(self.value),) if isinstance(self.value, list | tuple | set) else shape or ()
        kind = type(self.value).__name__
        return f"<{self.name}: {' of '.join(filter(None, [kind, ' x '.join(map(str, size))]))}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, InMemory) or str(self) != str(other):
            return False
        return self.value is other.value or self.checksum == other.checksum

    def __hash__(self) -> int:
        return hash(str(self))

    def __deepcopy__(self, _: object) -> "InMemory":
        return self


def as_source(given: Source, name: str = "data") -> Location | InMemory:
    """A path as it is, and anything else as the `InMemory` of the parameter `name`."""
    if isinstance(given, str | Path | InMemory):
        return given
    return Path(given) if isinstance(given, PathLike) else InMemory(given, name)


def as_paths(given: Any, name: str = "data") -> list[Source]:
    """One or several sources as a list of `as_source`. A list of numbers is one source."""
    if not isinstance(given, list | tuple | set):
        given = list(given) if hasattr(given, "__next__") else [given]
    elif any(isinstance(item, int | float | list | tuple) for item in given):
        given = [given]
    return [as_source(item, name) for item in given]


def is_id_list(given: Any) -> bool:
    """Whether strings are IDs, not paths: none is a file, and not all end like a file's name."""
    if not isinstance(given, list | set) or not all(isinstance(item, str) for item in given):
        return False
    some = list(islice(given, 100))
    return not (all(Path(item).suffix[1:2].isalpha() for item in some) or any(map(isfile, some)))


def as_lists(given: Lists, name: str = "list") -> Lists:
    """One form for each number of lists, so that equal settings compare equal, stored ones too."""
    if is_id_list(given):
        return InMemory(given, name)
    paths = tuple(dict.fromkeys(as_paths(given, name)))
    return paths if len(paths) > 1 else next(iter(paths), None)


@dataclass(frozen=True)
class Parameter:
    """What a setting means, and the range that its numbers must lie in.

    `file` marks an input, which no output may overwrite. `ids` marks a tuple of inputs that also
    takes a list of IDs or labels as one input.
    """

    help: str
    file: bool = False
    low: float = float("-inf")
    high: float = float("inf")
    ids: bool = False


class Settings:
    """Base of the frozen dataclasses whose fields are `Annotated[type, Parameter(...)]`.

    A field that takes a path holds any other value as an `InMemory`.
    """

    def __init_subclass__(cls) -> None:
        """List the fields in the docstring, so that each is described in one place."""
        lines = [
            f"{name} : default {getattr(cls, name, None)!r}\n        {parameter.help}"
            for name, (_, parameter) in cls.parameters().items()
        ]
        section = "\n    ".join(["\n\n    Parameters", "----------", *lines])
        about, mark, example = (cls.__doc__ or "").partition("\n\n    Examples\n")
        cls.__doc__ = about.rstrip() + section + mark + example

    @classmethod
    @cache
    def parameters(cls) -> dict[str, tuple[Any, Parameter]]:
        """Each field's type and its `Parameter`."""
        hints = get_type_hints(cls, include_extras=True)
        return {name: (hint.__origin__, hint.__metadata__[0]) for name, hint in hints.items()}

    def values(self, name: str) -> tuple[Any, ...]:
        """A field's values: none, one or several."""
        value = getattr(self, name)
        return value if isinstance(value, tuple) else () if value is None else (value,)

    def files(self) -> list[Location]:
        """The input files that these settings name."""
        names = [name for name, (_, parameter) in self.parameters().items() if parameter.file]
        return [v for name in names for v in self.values(name) if not isinstance(v, InMemory)]

    def given(self) -> list[str]:
        """The fields that are not at their defaults."""
        own = fields(self)  # type: ignore[arg-type]
        return [field.name for field in own if getattr(self, field.name) != field.default]

    def __post_init__(self) -> None:
        for name, (kind, parameter) in self.parameters().items():
            value = getattr(self, name)
            value = InMemory(value, name) if parameter.ids and is_id_list(value) else value
            object.__setattr__(self, name, _normalised(name, kind, value))
            for item in self.values(name):
                _check(name, kind, parameter, item)


def check_kinds(**given: tuple[object, type[Settings]]) -> None:
    """Refuse, by its parameter's name, a group of options that is of another class."""
    for name, (value, kind) in given.items():
        if not isinstance(value, kind):
            raise InputError(
                f"`{name}` is a {type(value).__name__}. Give a `herit.{kind.__name__}`."
            )


def _check(name: str, kind: Any, parameter: Parameter, item: Any) -> None:
    """Refuse a value, or one of several, that is not of the field's kind or not in its range."""
    if get_origin(kind) is Literal and item not in get_args(kind):
        raise InputError(f"`{name}` is {item}. Use one of: {', '.join(get_args(kind))}.")
    if kind in (*WHOLE_NUMBERS, *NUMBERS) and not isinstance(item, Real):
        raise InputError(f"`{name}` is {item!r:.40}. Give a number.")
    low, high = parameter.low, parameter.high
    if isinstance(item, int | float) and not low <= item <= high:
        raise InputError(f"`{name}` is {item:g}. Give a number from {low:g} to {high:g}.")
    if kind in WHOLE_NUMBERS and isinstance(item, float):
        raise InputError(f"`{name}` is {item:g}. Give a whole number.")


def _normalised(name: str, kind: Any, value: Any) -> Any:
    """Callers may give a list or one value for a tuple, data for a path, and NumPy's numbers."""
    if get_origin(kind) is tuple:
        if value is None:
            return ()
        if Path in get_args(get_args(kind)[0]):
            return tuple(as_paths(value, name))
        single = isinstance(value, str | Path | Real)
        return tuple(_plain(kind, item) for item in ([value] if single else value))
    if value is None:
        return None
    if kind == Lists:
        return as_lists(value, name)
    return as_source(value, name) if Path in get_args(kind) else _plain(kind, value)


def _plain(kind: Any, value: Any) -> Any:
    """A NumPy number as Python's, and 1e5 as an integer where one is wanted."""
    value = value.item() if isinstance(value, Real) and hasattr(value, "item") else value
    whole = kind in WHOLE_NUMBERS and isinstance(value, float) and value.is_integer()
    return int(value) if whole else value


@dataclass(frozen=True)
class GenotypeInput(Settings):
    """Which genotypes to read, and which people and SNPs to keep.

    Name the genotypes with one of `bfile`, `pfile`, `bgen` and `vcf`. Any of these also takes
    `Genotypes`, which are then filtered. A frame may stand for any text file, and a list of IDs
    for a file of them.

    Examples
    --------
    >>> common = herit.GenotypeInput(bfile="panel", maf=0.01, exclude=["rs12", "rs34"])
    >>> common.exclude
    <exclude: list of 2>
    """

    bfile: Annotated[
        Source | None,
        Parameter("PLINK 1 fileset, without the ending. @ stands for the chromosome."),
    ] = None
    pfile: Annotated[Source | None, Parameter("PLINK 2 fileset, without the ending. Takes @.")] = (
        None
    )
    bgen: Annotated[Source | None, Parameter("BGEN file. Takes @.", file=True)] = None
    sample: Annotated[Source | None, Parameter("The people of the BGEN file.", file=True)] = None
    vcf: Annotated[Source | None, Parameter("VCF or BCF file. Takes @.", file=True)] = None
    id_delim: Annotated[
        str | None,
        Parameter("Split the IDs in a VCF or BGEN file into FID and IID at this character."),
    ] = None
    info_file: Annotated[
        Source | None,
        Parameter("Imputation scores (ID, score), or a .mfi file. Takes @.", file=True),
    ] = None
    keep: Annotated[Lists, Parameter("Keep only the people in this list. Repeats.", file=True)] = (
        None
    )
    remove: Annotated[Lists, Parameter("Drop the people in this list. Repeats.", file=True)] = None
    extract: Annotated[Lists, Parameter("Keep only the SNPs in this list. Repeats.", file=True)] = (
        None
    )
    exclude: Annotated[Lists, Parameter("Drop the SNPs in this list. Repeats.", file=True)] = None
    exclude_region: Annotated[
        tuple[Source, ...],
        Parameter(
            "Drop the SNPs in a region (6:25000000-34000000), or in a file of them.", file=True
        ),
    ] = ()
    chr: Annotated[
        tuple[str, ...], Parameter("Keep only these chromosomes, as in 1-5,22 or 1A,1B.")
    ] = ()
    maf: Annotated[float, Parameter("Least minor allele frequency.", low=0, high=0.5)] = 0.0
    mac: Annotated[float, Parameter("Least minor allele count.", low=0)] = 0.0
    min_info: Annotated[float | None, Parameter("Least imputation score.", low=0, high=1)] = None
    autosomes: Annotated[
        int | None, Parameter("The number of autosomes, for species other than humans.", low=1)
    ] = None
    genetic_map: Annotated[
        Source | None, Parameter("Genetic map to take cM positions from. Takes @.", file=True)
    ] = None
    mind: Annotated[
        float | None, Parameter("Largest share of missing calls for a person.", low=0, high=1)
    ] = None
    geno: Annotated[
        float | None, Parameter("Largest share of missing calls for a SNP.", low=0, high=1)
    ] = None
    hwe: Annotated[
        float | None, Parameter("Least Hardy-Weinberg exact P, in founders.", low=0, high=1)
    ] = None

    @classmethod
    def of(cls, genotypes: Source) -> "GenotypeInput":
        """Settings as they are, and else those that name a PLINK fileset or genotypes in memory."""
        if isinstance(genotypes, GenotypeInput):
            return genotypes
        return cls() if genotypes is None else cls(bfile=as_source(genotypes, "genotypes"))


@dataclass(frozen=True)
class WindowOptions(Settings):
    """How far LD is followed."""

    window_cm: Annotated[float | None, Parameter("LD window in cM (default 1).", low=1e-9)] = None
    window_kb: Annotated[float | None, Parameter("LD window in kb, in place of cM.", low=1e-3)] = (
        None
    )


@dataclass(frozen=True)
class ModelOptions(WindowOptions):
    """What heritability models are built from: LD windows, annotations, weights and bins.

    A frame may stand for any file, and so may a result: that of `weights` for `weights`, of `thin`
    for `thin_snps`, and of `simulate_genotypes` for `annot`.

    Examples
    --------
    >>> herit.ModelOptions(window_kb=500, maf_bins=[0.05, 0.2]).maf_bins
    (0.05, 0.2)
    """

    annot: Annotated[
        tuple[Source, ...],
        Parameter(
            "Annotations: an LDSC .annot file, or .bed intervals. Takes @. Repeats.", file=True
        ),
    ] = ()
    gene_set: Annotated[
        tuple[Source, ...],
        Parameter(
            "Annotate the SNPs near a list of genes, or each set of a .gmt. Repeats.",
            file=True,
            ids=True,
        ),
    ] = ()
    gene_coords: Annotated[
        Source | None, Parameter("Where the genes lie: GENE, CHR, START and END.", file=True)
    ] = None
    gene_window_kb: Annotated[
        float, Parameter("How far a gene reaches on each side, in kb.", low=0, high=1e6)
    ] = 100.0
    alpha: Annotated[
        float | None,
        Parameter("Scale by [2f(1-f)]^(1+alpha), not the model's own.", low=-3, high=3),
    ] = None
    weights: Annotated[
        Source | None, Parameter("LDAK weights (ID, weight). Computed if not given.", file=True)
    ] = None
    weight_snps: Annotated[
        Lists, Parameter("Thin and weight only the SNPs in this list. Repeats.", file=True)
    ] = None
    thin_snps: Annotated[
        Lists, Parameter("The SNPs that survive thinning. Computed if not given.", file=True)
    ] = None
    info: Annotated[bool, Parameter("Multiply by each SNP's imputation score.")] = False
    maf_bins: Annotated[
        tuple[float, ...],
        Parameter("Inner edges of the MAF bins, as in 0.05,0.2.", low=0, high=0.5),
    ] = ()
    ld_within_maf: Annotated[bool, Parameter("Take LD quartiles within each MAF bin.")] = False
    h2_maf: Annotated[
        float | None,
        Parameter(
            "h2 covers SNPs of at least this MAF (summary statistics: 0.05).", low=0, high=0.5
        ),
    ] = None
