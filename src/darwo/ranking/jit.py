"""How kernels are compiled, and where the compiled code is kept."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types

Function = TypeVar("Function", bound=Callable[..., Any])


def given(dtype: Any, dimensions: int = 1) -> Any:
    """An array argument that is only read. Arrow's read-only buffers then need no copy."""
    return types.Array(dtype, dimensions, "C", readonly=True)


FLOATS, TABLE = given(types.float64), given(types.float64, 2)


def _cache_folder() -> str | None:
    # Numba misses a change in a kernel that another file calls, so the sources name the folder.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("NUMBA_CACHE_DIR") or home
    folder = Path(root, "darwo", hashlib.sha256(sources).hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return str(folder) if os.access(folder, os.W_OK) else None


_CACHE = _cache_folder()


def kernel(function: Function) -> Function:
    """Compile on first call, without the GIL. With nowhere to write, compile in each process."""
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE or ""
    try:
        options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        return cast(Function, numba.njit(cache=bool(_CACHE), **options)(function))
    finally:
        numba.config.CACHE_DIR = theirs


def typed_kernel(*arguments: Any) -> Callable[[Function], Function]:
    """A kernel that is compiled once, on import, whichever kinds of array it later gets."""

    def compile_for_arguments(function: Function) -> Function:
        compiled: Any = kernel(function)
        compiled.compile(arguments)
        compiled.disable_compile()
        return cast(Function, compiled)

    return compile_for_arguments


def inner(function: Function) -> Function:
    """A kernel that only other kernels call. Leaving out its Python wrapper halves compiling."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
