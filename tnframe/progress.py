"""Progress bars on standard error, where that is a terminal or a notebook."""

import time
from collections.abc import Generator, Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

_QUIET_SECONDS = 2


def progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(
        *columns,
        console=console,
        transient=True,
        disable=not (console.is_terminal or console.is_jupyter),
        redirect_stdout=False,
    )


def track[Item](items: Sequence[Item], description: str) -> Generator[Item]:
    """Yields the items, with a bar once they have taken a moment."""
    started = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - started > _QUIET_SECONDS:
            with progress_bar() as bar:
                yield from bar.track(items[done:], len(items), done, description=description)
            return
        yield item
