"""Runs blocking calls for asyncio."""

import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, TypeVar

from simak.errors import CancelledError

if TYPE_CHECKING:
    from concurrent.futures import Executor

_T = TypeVar("_T")
# A call holds a thread while it waits, and only calls that wait together are batched. asyncio's own pool has too few.
_MOST_THREADS = 512
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def check_wanted() -> None:
    """Raises in a call whose asyncio task has been cancelled."""
    if (event := _abandoned.get()) and event.is_set():
        raise CancelledError("the call was cancelled")


class Threads:
    def __init__(self) -> None:
        self._pool: Executor | None = None

    async def run(self, call: Callable[[], _T]) -> _T:
        # Importing these takes longer than the rest of simak does.
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        self._pool = self._pool or ThreadPoolExecutor(_MOST_THREADS, "simak")
        context, abandoned = copy_context(), threading.Event()
        context.run(_abandoned.set, abandoned)
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, context.run, call)
        finally:
            abandoned.set()
