"""What a wait is for: a notice, or a progress bar if anyone can see it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from time import monotonic

from rich.console import Console
from rich.progress import Progress

BAR_DELAY = 1.0  # seconds before a bar appears, so that quick work shows none
REDRAW_DELAY = 0.2  # seconds between a notebook's updates, each of which is a message to the browser


def announce_compiling(title: str, is_kept: bool = True) -> None:
    reason = ", to run it faster. This happens once, and is kept on disk" if is_kept else ""
    print(f"Compiling {title}{reason}.", file=sys.stderr, flush=True)


def is_watched() -> bool:
    """Whether a terminal or a notebook would show a progress bar."""
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields a function to call after each step. The bar is gone when the work is done."""
    console, due = Console(stderr=True), monotonic() + BAR_DELAY
    if console.is_jupyter:
        yield from _notebook_progress(what, total, due)
        return
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(what, total=total)

    def advance(count: int = 1) -> None:
        bar.advance(task, count)
        if monotonic() > due:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def _notebook_progress(what: str, total: int, due: float) -> Iterator[Callable[..., None]]:
    """Rich's bar needs ipywidgets in a notebook. A plain display that is updated needs nothing."""
    from IPython.display import HTML, DisplayHandle

    handle, done, shown = DisplayHandle(), 0, False

    def advance(count: int = 1) -> None:
        nonlocal done, due, shown
        done += count
        if monotonic() > due:
            (handle.update if shown else handle.display)(HTML(f"{escape(what)} <progress value={done} max={total}>"))
            due, shown = monotonic() + REDRAW_DELAY, True

    try:
        yield advance
    finally:
        if shown:
            handle.update(HTML(""))
