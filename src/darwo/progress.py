"""Progress on standard error. Silent unless the command line turns it on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_shown: Progress | None = None


@contextmanager
def shown() -> Iterator[None]:
    """Show the steps that run inside."""
    global _shown
    _shown = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    try:
        yield
    finally:
        _shown = None


@contextmanager
def step(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A bar for a piece of long work. Yields a function that advances it towards `total`."""
    bars = _shown
    if bars is None or not bars.console.is_terminal:
        if bars is not None:
            bars.console.print(f"{description}...", markup=False, highlight=False)
        yield lambda amount: None
        return
    task = bars.add_task(description, total=total)
    bars.start()
    try:
        yield lambda amount: bars.advance(task, amount)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()
