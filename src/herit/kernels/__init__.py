"""All Numba and LLVM code, and the decorator that compiles it.

Numba is slow to import, so other packages import a module of kernels where they first need it.
"""

import zlib
from collections.abc import Callable
from logging import getLogger
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
ONCE = "Compiling for this processor. That takes a few seconds, on the first run only"
ALWAYS = (
    "Compiling for this processor. That takes a few seconds in every run, until NUMBA_CACHE_DIR "
    "names a folder that you can write to"
)
SOURCES = (
    *sorted(Path(__file__).parent.glob("*.py")),
    *(
        Path(__file__).parents[1] / "data" / f"{own}.py"
        for own in ("gamma", "ldsc_weight", "packed")
    ),
)
DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in SOURCES))
_notices: dict[object, str] = {}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial function that releases the GIL, so that a `Run` can give it threads.

    Numba renews its cache only if a kernel's own file changes, so after an upgrade it could keep
    old code from the files that a kernel uses. It files the code by name, so that covers them all.
    """
    function.__qualname__ += f"_{DIGEST:08x}"
    try:
        compiled, notice = numba.njit(cache=True, **OPTIONS)(function), ONCE
    except RuntimeError:  # no folder that Numba may cache in is writable
        compiled, notice = numba.njit(**OPTIONS)(function), ALWAYS
    _notices[compiled] = notice
    return compiled


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Logs that a kernel is being compiled, as that is a wait which no progress bar shows."""

    def on_start(self, started: Any) -> None:
        if notice := _notices.get(started.data["dispatcher"]):
            getLogger(__name__).info(notice)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
