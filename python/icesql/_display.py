"""Results and progress, in a notebook or on a terminal."""

import html
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

MAX_CELL = 60
QUIET_SECONDS = 1.0


def _cell(value: object) -> str:
    text = "NULL" if value is None else str(value)
    text = text if len(text) <= MAX_CELL else text[: MAX_CELL - 1] + "…"
    # A terminal would obey control characters.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _count(rows: int, has_more: bool) -> str:
    return f"the first {rows} rows" if has_more else f"{rows} row{'' if rows == 1 else 's'}"


def as_text(names: Sequence[str], rows: Sequence[Sequence[object]], has_more: bool) -> str:
    cells = [[_cell(value) for value in row] for row in [names, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = [" | ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    lines.insert(1, "-+-".join("-" * width for width in widths))
    return "\n".join([*lines, f"({_count(len(rows), has_more)})"])


def as_html(names: Sequence[str], rows: Sequence[Sequence[object]], has_more: bool) -> str:
    def line(tag: str, row: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(_cell(value))}</{tag}>" for value in row) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    # The classes keep a notebook from typesetting what stands between two dollar signs.
    table = (
        f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", names)}</thead><tbody>{body}</tbody></table>'
    )
    return f"{table}<p>{_count(len(rows), has_more)}</p>"


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def is_watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar:
    """Appears when something has run for a second, and goes when that ends."""

    def __init__(self) -> None:
        self._started: float | None = None
        self._is_on_terminal = False
        self._display: Any = None

    @contextmanager
    def running(self) -> Iterator[None]:
        self._started = time.monotonic()
        try:
            yield
        finally:
            self._started = None
            if self._display:
                self._display.update({"text/plain": ""}, raw=True)
            if self._is_on_terminal:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._is_on_terminal, self._display = False, None

    def __call__(self, what: str, done: int, total: int | None) -> None:
        seconds = time.monotonic() - (self._started or time.monotonic())
        if seconds < QUIET_SECONDS:
            return
        share = done / total if total and done <= total else None
        text = f"{seconds:.0f} s" + (f", {done:,} {what}" if done else "")
        if _in_notebook():
            value = "" if share is None else f' value="{share:.3f}"'
            content = {"text/html": f"<progress{value}></progress> {text}", "text/plain": text}
            if self._display:
                self._display.update(content, raw=True)
            else:
                self._display = sys.modules["IPython.display"].display(content, raw=True, display_id=True)
        else:
            bar = "" if share is None else f"[{'#' * round(share * 30):<30}] {share:4.0%}  "
            print(f"\r{bar}{text}\x1b[K", end="", file=sys.stderr, flush=True)
            self._is_on_terminal = True
