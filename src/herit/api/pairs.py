"""The pairs of a batch of traits: fitted a tile at a time, failing alone, and their notes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from herit.api.batch import Batch
from herit.api.notes import failure_notes, merged_notes
from herit.data.summary_fits import RgFit
from herit.errors import InputError, counted
from herit.io.checkpoint import SavedValues
from herit.run import GB, spans
from herit.summary.ldsc.correlation import Entry, PairFitter
from herit.summary.ldsc.pairs import SignedTrait
from herit.summary.screen import false_discovery_rates

Pair = tuple[str, str]
Fitted = tuple[RgFit, Entry | None]

TILE_BYTES = 0.35 * GB
BYTES_PER_HELD_SNP, BYTES_PER_FITTED_SNP = 30, 150
MOST_PAIRS_NAMED = 10


def pairs_of(names: Sequence[str], only_first: bool) -> list[Pair]:
    """In the order (1, 2), (1, 3), ..., (2, 3), ..."""
    return [(names[0], name) for name in names[1:]] if only_first else list(combinations(names, 2))


def fit_pairs(
    batch: Batch, traits: Mapping[str, SignedTrait], fitter: PairFitter, only_first: bool
) -> tuple[list[RgFit], dict[Pair, Entry]]:
    """A fit for every pair, of failed traits too, and the entries of those that have one.

    A tile of traits stays in memory while each later trait is read, and fitted with all of them.
    """
    names, run, snps = batch.names, batch.run, fitter.x.tagging.snps.height
    room, model = run.memory_limit() / 4, fitter.model["model"]
    tile_size = max(1, int(min(TILE_BYTES, room) // (BYTES_PER_HELD_SNP * snps)))
    threads = max(1, min(run.threads, int(room // (BYTES_PER_FITTED_SNP * snps))))
    found: dict[Pair, Fitted] = {}
    total, place = len(pairs_of(names, only_first)), {name: at for at, name in enumerate(names)}

    def with_tile(
        tile: Sequence[str],
        held: Mapping[str, SignedTrait],
        saved: SavedValues[list[Fitted]],
        name: str,
    ) -> list[Fitted]:
        if name in saved:
            return saved[name]
        trait = held.get(name) or traits[name]
        earlier = (held[own] for own in tile if place[own] < place[name])
        saved[name] = fits = [_attempt(fitter, own, trait) for own in earlier]
        return fits

    with run.serial().blas():  # a block is too small for BLAS's own threads
        for span in spans(1 if only_first else len(names) - 1, tile_size):
            # The last traits have most pairs, so they start first, and the threads end together.
            tile, later = names[span], names[: span.start : -1]
            saved = batch.values(f"pairs {model} {span}")
            work = partial(with_tile, tile, {name: traits[name] for name in tile}, saved)
            for done in replace(run, threads=threads).map(work, later):
                found |= {(own[0].trait, own[0].trait2): own for own in done}
                run.report("Fitting pairs", len(found), total)
            del work
    if not any(fit.converged for fit, _ in found.values()):
        raise InputError(found[names[0], names[1]][0].notes[0])
    fits = [
        found[pair][0]
        if pair in found
        else _failed(pair, model, [batch.failures[own] for own in pair if own in batch.failures])
        for pair in pairs_of(list(batch.sources), only_first)
    ]
    return _with_fdr(fits), {pair: entry for pair, (_, entry) in found.items() if entry}


def _attempt(fitter: PairFitter, first: SignedTrait, second: SignedTrait) -> Fitted:
    try:
        return fitter.fit(first, second)
    except InputError as error:
        pair = first.statistics.name, second.statistics.name
        return _failed(pair, fitter.model["model"], [str(error)]), None


def _failed(pair: Pair, model: str, causes: Sequence[str]) -> RgFit:
    return RgFit(
        trait=pair[0], trait2=pair[1], method="rg", model=model, converged=False, notes=(*causes,)
    )


def _with_fdr(fits: Sequence[RgFit]) -> list[RgFit]:
    rates = iter(false_discovery_rates([fit.p for fit in fits if fit.p is not None]).tolist())
    return [fit if fit.p is None else replace(fit, fdr=next(rates)) for fit in fits]


def notes_on_pairs(fits: Sequence[RgFit], failures: Mapping[str, str]) -> list[str]:
    """The fits' notes for the run: each failed trait once, and what many pairs share once."""
    notes = failure_notes(failures.items())
    tried = [fit for fit in fits if fit.trait not in failures and fit.trait2 not in failures]
    failed = {f"{f.trait} and {f.trait2}": f.notes[0] for f in tried if not f.converged}
    named = list(failed)[:MOST_PAIRS_NAMED]
    notes += [f"{pair}: the pair failed: {failed[pair]}" for pair in named]
    if more := len(failed) - len(named):
        notes.append(f"{counted(more, 'more pair')} failed. Each one's fit has the cause")
    fitted = {(f"{fit.trait} and {fit.trait2}", fit.model): fit for fit in tried if fit.converged}
    own = [
        f"{pair}, {model}: {note.removeprefix(f'with {fit.trait2}, ')}"
        for (pair, model), fit in fitted.items()
        for note in fit.notes
    ]
    merged, unchanged = merged_notes(own, [pair for pair, _ in fitted])[0], set(own)
    return notes + [n if n in unchanged else n.replace(" traits", " pairs", 1) for n in merged]
