"""GCTA's `.hsq` file, for the scripts that read it."""

from pathlib import Path

from herit.data.grm_fits import ALL_TERMS, PairFit, RemlFit
from herit.data.tails import liability_factor
from herit.io.transaction import atomic

Line = tuple[str | float | None, ...]


def write_hsq(path: Path, fit: RemlFit) -> Path:
    """Write a fit that converged."""
    body = _pair(fit) if isinstance(fit, PairFit) else _single(fit)
    n = int(fit.n or 0) + (fit.n_trait2 if isinstance(fit, PairFit) else 0)
    lines: list[Line] = [("Source", "Variance", "SE"), *body, ("logL", f"{fit.logl:.3f}")]
    if fit.lrt is not None:
        lines += [("logL0", f"{fit.logl0:.3f}"), ("LRT", f"{fit.lrt:.3f}")]
        lines += [("df", str(fit.df)), ("Pval", f"{fit.p:.4e}")]
    lines.append(("n", str(n)))
    with atomic(path) as draft:
        draft.write_text("".join("\t".join(map(_cell, line)) + "\n" for line in lines))
    return path


def _labels(fit: RemlFit) -> list[str]:
    count = sum(part.name != "gxe" for part in fit.components)
    numbered = iter(["G"] if count == 1 else [f"G{k + 1}" for k in range(count)])
    return ["GxE" if part.name == "gxe" else next(numbered) for part in fit.components]


def _line(label: str, source: object, field: str, factor: float = 1.0) -> Line:
    values = getattr(source, field), getattr(source, f"{field}_se")
    return label, *(None if value is None else value * factor for value in values)


def _single(fit: RemlFit) -> list[Line]:
    parts = list(zip(_labels(fit), fit.components, strict=True))
    whole: tuple[object, str] = fit, "h2_all" if fit.h2_all else "h2"
    # GCTA's sum takes in dominance and GxE, which h2 leaves out.
    whole = next(((own, "h2") for own in fit.sums if own.name == ALL_TERMS), whole)

    def ratios(ending: str, factor: float) -> list[Line]:
        lines = [_line(f"V({g})/Vp{ending}", part, "contribution", factor) for g, part in parts]
        total = _line(f"Sum of V(G){ending}/Vp", *whole, factor)
        return [*lines, (), total] if len(parts) > 1 else lines

    lines = [_line(f"V({g})", part, "variance") for g, part in parts]
    lines += [_line("V(e)", fit, "residual_variance"), _line("Vp", fit, "total_variance")]
    lines += ratios("", 1)
    if fit.h2_liability is not None and fit.prevalence and fit.case_share is not None:
        lines += [
            ("The estimates below are on the liability scale:",),
            (f"(Share of cases = {fit.case_share:.6f}; prevalence = {fit.prevalence:.6f})",),
            *ratios("_L", liability_factor(fit.prevalence, fit.case_share)),
        ]
    return lines


def _pair(fit: PairFit) -> list[Line]:
    parts = list(zip(_labels(fit), fit.components, strict=True))
    lines = []
    for label, source, kind in [*((g, part, "") for g, part in parts), ("e", fit, "residual_")]:
        lines += [
            _line(f"V({label})_tr1", source, f"{kind}variance"),
            _line(f"V({label})_tr2", source, f"{kind}variance_trait2"),
        ]
        if getattr(source, f"{kind}covariance") is not None:
            lines.append(_line(f"C({label})_tr12", source, f"{kind}covariance"))
    lines += [_line("Vp_tr1", fit, "total_variance"), _line("Vp_tr2", fit, "total_variance_trait2")]
    for g, part in parts:
        lines.append(_line(f"V({g})/Vp_tr1", part, "contribution"))
        lines.append(_line(f"V({g})/Vp_tr2", part, "contribution_trait2"))
    return lines + [_line(f"r{g}", part, "rg") for g, part in parts]


def _cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return "NA" if value is None else value
    return f"{value:.6f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.6e}"
