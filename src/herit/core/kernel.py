"""The decorator of every compiled kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
FAST_MATH = {"reassoc", "contract", "nsz"}


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """What `cache=True` uses, less its first step, which readies Numba's whole compiler.

    That step takes a third of a short command's time. Compiled code needs only the runtime.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial function that releases the GIL. The executor gives it its threads."""
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=FAST_MATH)(function)
    with suppress(RuntimeError):  # no folder that Numba may cache in is writable
        compiled._cache = _QuickCache(function)
    return compiled
