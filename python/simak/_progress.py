"""One line of progress on standard error."""

import sys
import time

_DELAY = 1.0  # Seconds before a line that nobody asked for appears.
_INTERVAL = 0.1
_BAR = 20


class Progress:
    """With `wanted` None, it appears only for long work, on a terminal or in a notebook."""

    def __init__(self, wanted: bool | None) -> None:
        self._wanted = wanted
        self._start = time.monotonic()
        self._due = self._start + (0 if wanted else _DELAY)
        self._width = 0

    def count(self, done: int, total: int) -> None:
        """`total` is 0 if it is unknown."""
        if done and self._is_due():
            rate = done / (time.monotonic() - self._start)
            minutes, seconds = divmod(round((total - done) / rate), 60)
            status = f"{done} of {total}, {rate:.1f}/s, {minutes}:{seconds:02} left"
            self._draw(done, total, status if total else f"{done} done, {rate:.1f}/s")

    def download(self, file: str, done: int, total: int) -> None:
        if done == total:
            self.close()
        elif self._is_due():
            self._draw(done, total, f"{done / 1e6:.1f} MB  {file!r}")

    def close(self) -> None:
        if self._width:
            print("\r" + " " * self._width, end="\r", file=sys.stderr, flush=True)
            self._width = 0

    def _is_due(self) -> bool:
        if time.monotonic() < self._due:
            return False
        self._due = time.monotonic() + _INTERVAL
        if self._wanted is None:
            self._wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return self._wanted

    def _draw(self, done: int, total: int, status: str) -> None:
        line = f"[{'#' * (_BAR * done // total):{_BAR}}] {status}" if total else status
        self._width = max(self._width, len(line))
        print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)
