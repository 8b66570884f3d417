"""What Feast, MLflow and BentoML must be told before they load, and what they may not say."""

import atexit
import gc
import logging
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

_DISCREET = {
    "BENTOML_DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_FOR_COMMANDS = {
    # MLflow logs the failures that it then raises, with a traceback and the server's address.
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    # Left alone, MLflow spends four minutes on a dead server and sixteen on a frozen one.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "PGCONNECT_TIMEOUT": "10",
    # Feast has typeguard recompile its classes on import, which takes longer than all the rest.
    "TYPEGUARD_DISABLE": "1",
    # darwo's matrices are small, and idle BLAS threads spin on the cores that its own would use.
    "OPENBLAS_NUM_THREADS": "1",
}

_YOUNG_OBJECTS = 20_000
_show_warning = warnings.showwarning

_LONGEST_CAUSE = 200
_SECRETS = (
    re.compile(r"(://[^:/\s]*:)(.+)(?=@)"),
    # A token in the place of a user's name: alone, or too long to be a name.
    re.compile(r"(https?://)([^:/@\s]+(?=:?@)|[^:/@\s]{20,}(?=:\S*@))", re.IGNORECASE),
    re.compile(r"((?:password|passwd|pwd|secret|token)\w*\s*=\s*)([^,\n]+)", re.IGNORECASE),
)


def prepare() -> None:
    """Set up a process that darwo owns: a command's or a worker's, never an importing program's.

    No usage data, no log noise and no long waits, unless the environment asks otherwise.
    """
    for name, value in (_DISCREET | _FOR_COMMANDS).items():
        os.environ.setdefault(name, value)
    # With no handler at all, Python would print their warnings on standard error.
    for name in ("feast", "urllib3"):
        if not logging.getLogger(name).handlers:
            logging.getLogger(name).addHandler(logging.NullHandler())
    if not sys.warnoptions:
        warnings.showwarning = _show_unless_deprecation
    # The frameworks import a million objects that stay. By default Python walks them over and
    # over, and once more on exit.
    gc.set_threshold(_YOUNG_OBJECTS, 100, 20)
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)


@contextmanager
def uncollected() -> Iterator[None]:
    """For a command's stretch that is nearly all imports, where there is no garbage to find."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load_xgboost_alone() -> None:
    """For a command that trains boosters: half a second sooner, without XGBoost's estimators.

    XGBoost imports scikit-learn for those wherever it can, and is made to work without.
    """
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import_module("xgboost")
        finally:
            del sys.modules["sklearn"]


def _show_unless_deprecation(
    message: Warning | str, category: type[Warning], *where: Any, **more: Any
) -> None:
    """Importing Feast turns on the deprecation warnings that Python hides, past any filter."""
    if not issubclass(category, DeprecationWarning):
        _show_warning(message, category, *where, **more)


class _Discretion:
    """The frameworks have no switch for usage data but the environment, which threads share."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._added: list[str] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._inside:
                self._added = [name for name in _DISCREET if name not in os.environ]
                os.environ.update({name: _DISCREET[name] for name in self._added})
            self._inside += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                for name in () if self._inside else self._added:
                    os.environ.pop(name, None)


discreetly = _Discretion()
"""Inside `with discreetly():` no framework sends usage data. It leaves the process as it was."""


def redacted(text: str, mask: Callable[[str], str] = lambda secret: "***") -> str:
    """The text without the passwords of any URL or connection string in it."""
    for pattern in _SECRETS:
        text = pattern.sub(lambda found: found[1] + mask(found[2]), text)
    return text


def cause_of(error: BaseException) -> str:
    """A framework's error, as one short line that is safe to show."""
    line = redacted(str(error)).strip().partition("\n")[0].rstrip(".")
    # HTTP clients wrap a plain cause, such as a refused connection, in layers of detail.
    if len(line) > _LONGEST_CAUSE and (deeper := error.__cause__ or error.__context__):
        return cause_of(deeper)
    return line[: 2 * _LONGEST_CAUSE] or type(error).__name__
