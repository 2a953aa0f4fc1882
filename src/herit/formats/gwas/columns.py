"""Which column has which role. A flag decides first, then the layout, then the usual names."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from herit.core.errors import InputError, examples
from herit.core.settings import Location
from herit.formats.gwas.cells import GwasFile, open_gwas
from herit.formats.gwas.layouts import ALLELE_PAIRS, GENERIC, LAYOUTS, SYNONYMS, Layout
from herit.formats.gwas.settings import GwasOptions
from herit.formats.gwas.variants import mostly_positional

TEXT_ROLES = ("id", "variant", "chrom", "a1", "a2", "a2_else", "test")
SIGNED_ROLES = ("z", "t", "beta", "odds", "direction")
UNSIGNED_ROLES = ("chisq", "log10p", "p")
SIZE_ROLES = ("n", "neff", "half_neff", "pgc_neff", "cases", "controls")
# Where several columns could have one of these roles, any will do.
LENIENT_ROLES = ("chrom", "pos", "freq", "info", "test")
FLAG_STEMS = {"id": "snp", "chrom": "chr", "odds": "or", "half_neff": "neff"}


@dataclass(frozen=True)
class Columns:
    """A file's columns by role. `flagged` are the roles that the user gave.

    `a2_else` holds the other allele in the rows where `a2` holds the effect allele.
    """

    file: GwasFile
    layout: Layout
    at: dict[str, int]
    flagged: frozenset[str]

    def __contains__(self, role: str) -> bool:
        return role in self.at

    def name(self, role: str) -> str:
        return self.file.names[self.at[role]].lstrip("#")


def flag(role: str) -> str:
    """The flag that names a role's column."""
    return f"--{FLAG_STEMS.get(role, role)}-col"


def choose_columns(path: Location, options: GwasOptions) -> Columns:
    """Open a file and give its columns their roles."""
    flags = {role: getattr(options, _field(role), ()) for role in SYNONYMS}
    asked = {role: names[0] for role, names in flags.items() if names and role != "half_neff"}
    known = _patterns(" ".join([*SYNONYMS.values(), *(layout.marks for layout in LAYOUTS)]))
    named = set(map(_key, asked.values()))
    file = open_gwas(path, lambda name: _key(name) in named or _is_any(_key(name), known))
    header = _Header(file)
    layout = next((layout for layout in LAYOUTS if header.fits(layout)), GENERIC)

    ignored = {role for role, name in asked.items() if name.lower() == "none"}
    at = {role: header.flagged(role, name) for role, name in asked.items() if role not in ignored}
    flagged = frozenset(at)
    taken = set(at.values())
    ignored |= _outranked(flagged, options)
    open_roles = [role for role in SYNONYMS if role not in flagged | ignored]
    for role in open_roles:
        if found := header.usable(role, layout.columns.get(role, ""), taken):
            at[role] = found[0]
    taken |= set(at.values())
    taken |= set(header.find(layout.unused))
    for role in open_roles:
        if role not in at:
            at |= header.by_synonym(role, taken)
    if layout.alleles_in_variant:
        at = {r: column for r, column in at.items() if r in flagged or r not in ("a1", "a2")}
    else:
        at |= header.alleles(at, ignored)
    if "id" not in at and "variant" in at:
        at["id"] = at["variant"]
    if "id" not in at and not ("chrom" in at and "pos" in at):
        raise header.lacks("SNP IDs", "--snp-col, or --chr-col and --pos-col")
    if not {"z", "t", *UNSIGNED_ROLES} & at.keys() and not (
        "se" in at and {"beta", "odds"} & at.keys()
    ):
        raise header.lacks("test statistics", "--z-col, --p-col, or --beta-col and --se-col")
    return Columns(file, layout, at, flagged)


def _field(role: str) -> str:
    return flag(role)[2:].replace("-", "_")


def _outranked(flagged: frozenset[str], options: GwasOptions) -> set[str]:
    """The roles that give way, so that a flag is never overruled by another column."""
    roles: set[str] = set()
    if flagged & {"beta", "odds", "se"}:
        roles |= {"z", "t"}
    if flagged & {"beta", "odds"}:
        roles |= {"beta", "odds"}
    if flagged & set(UNSIGNED_ROLES):
        roles |= set(UNSIGNED_ROLES)
    if flagged & {"n", "neff"} or flagged >= {"cases", "controls"}:
        roles |= set(SIZE_ROLES) - {"cases", "controls"}
    if options.n:
        roles |= set(SIZE_ROLES)
    return roles | {
        r for r, least in (("freq", options.maf_min), ("info", options.info_min)) if least == 0
    }


def _key(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "", name.upper())


@cache
def _patterns(names: str) -> tuple[str, ...]:
    return tuple("*".join(map(_key, name.split("*"))) for name in names.replace("|", " ").split())


def _is_any(key: str, patterns: tuple[str, ...]) -> bool:
    return key in patterns or any(fnmatchcase(key, p) for p in patterns if "*" in p)


class _Header:
    """Looks up a file's columns by name, with an eye on their first cells."""

    def __init__(self, file: GwasFile) -> None:
        self.file = file
        self.keys = [_key(name) for name in file.names]
        # A file may open with a long run of NA rows, which say nothing of what a column holds.
        statistics = " ".join(SYNONYMS[role] for role in (*SIGNED_ROLES, *UNSIGNED_ROLES))
        self.telling = any(map(self.filled, self.find(statistics + " FORMAT/ES P_* *_beta")))

    def find(self, names: str) -> list[int]:
        """The columns that have one of the names, in the order of the names."""
        found = (
            at
            for pattern in _patterns(names)
            for at, key in enumerate(self.keys)
            if _is_any(key, (pattern,))
        )
        return list(dict.fromkeys(found))

    def filled(self, column: int) -> bool:
        return self.file.sample[column].count() > 0

    def fits(self, layout: Layout) -> bool:
        others = layout.only and any(key and key not in _patterns(layout.only) for key in self.keys)
        return not others and all(map(self.find, layout.marks.split()))

    def flagged(self, role: str, name: str) -> int:
        exact = [at for at, own in enumerate(self.file.names) if own == name]
        found = exact or [at for at, key in enumerate(self.keys) if key == _key(name)]
        if len(found) != 1:
            raise InputError(
                f"{self.file.path}: {'several columns are' if found else 'no column is'} named "
                f"{name}. Give {flag(role)} one of: {examples(self.file.names, 40)}."
            )
        return found[0]

    def usable(self, role: str, names: str, taken: set[int]) -> list[int]:
        """The free columns of these names that hold what the role needs."""
        found = [at for at in self.find(names) if at not in taken]
        if role in TEXT_ROLES:
            return list(filter(self.filled, found)) or found
        # In a VCF, INFO is text, and in some files Effect is an allele.
        number = r"^[\d.,eE+-]+$" if role in LENIENT_ROLES else r"^\W?\W?\d"
        shares = [self.file.sample[at].str.contains(number).mean() for at in found]
        unseen = role in LENIENT_ROLES or not self.telling
        return [
            at
            for at, share in zip(found, shares, strict=True)
            if (share > 0.5 if isinstance(share, float) else unseen)
        ]

    def by_synonym(self, role: str, taken: set[int]) -> dict[str, int]:
        found = self.usable(role, SYNONYMS[role], taken)
        sample = self.file.sample
        found = [
            at
            for k, at in enumerate(found)
            if not any(sample[at].equals(sample[b]) for b in found[:k])
        ]
        if len(found) <= 1 or role in LENIENT_ROLES:
            return {role: found[0]} if found else {}
        if role == "id":
            # rsIDs beside chr:pos names are no dilemma, since both can serve.
            places = [at for at in found if mostly_positional(sample[at])]
            rest = [at for at in found if at not in places]
            if len(rest) == 1 and sample[rest[0]].str.starts_with("rs").any():
                return {"id": rest[0], "variant": places[0]}
        names = " and ".join(self.file.names[at] for at in found)
        raise InputError(
            f"{self.file.path}: the columns {names} could mean the same, and their values differ. "
            f"Name the right one with {flag(role)}."
        )

    def alleles(self, at: dict[str, int], ignored: set[str]) -> dict[str, int]:
        """The allele columns that `at` lacks, from a pair such as A1 and A2."""
        pairs = [(self.find(first)[:1], self.find(second)[:1]) for first, second in ALLELE_PAIRS]
        whole = [first + second for first, second in pairs if first and second]
        found: dict[str, int] = {role: at[role] for role in ("a1", "a2") if role in at}
        if "a1" not in found:
            partner = [c for pair in whole if at.get("a2") in pair for c in pair]
            firsts = [
                c for c in partner + [c for first, _ in pairs for c in first] if c != at.get("a2")
            ]
            if not firsts or "a1" in ignored:
                return {}
            found["a1"] = firsts[0]
        if "a2" not in found and "a2" not in ignored:
            partner = [c for pair in whole if found["a1"] in pair for c in pair if c != found["a1"]]
            lone = [c for _, second in pairs for c in second if c != found["a1"]]
            others = partner[:1] or next(iter(whole), lone[:1])
            found |= dict(zip(("a2", "a2_else"), others, strict=False))
        return found

    def lacks(self, what: str, flags: str) -> InputError:
        return InputError(
            f"{self.file.path}: none of its columns ({examples(self.file.names, 40)}) is known "
            f"to hold {what}. Name them with {flags}."
        )
