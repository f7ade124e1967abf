"""A generation that is read as it is written."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator

from simak import _core
from simak._threads import Threads
from simak.results import Delta, Generation, Usage


class Stream:
    """The pieces of a generation's text, for `for` or `async for`. Closing or dropping it cancels the generation."""

    def __init__(self, engine: _core.Engine, stream: _core.Stream, threads: Threads) -> None:
        self._engine = engine  # The stream alone would not keep it running.
        self._stream = stream
        self._threads = threads
        self._result: Generation | None = None

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> str:
        while delta := self._next():
            if delta.text:
                return delta.text
        raise StopIteration

    def __aiter__(self) -> Stream:
        return self

    async def __anext__(self) -> str:
        while delta := await self._anext():
            if delta.text:
                return delta.text
        raise StopAsyncIteration

    def deltas(self) -> Iterator[Delta]:
        """The pieces with their reasoning, tool calls and log-probabilities."""
        while delta := self._next():
            yield delta

    async def adeltas(self) -> AsyncIterator[Delta]:
        """As `deltas`, for `async for`."""
        while delta := await self._anext():
            yield delta

    def result(self) -> Generation:
        """The whole generation. It waits for the end, if that has not been read yet."""
        while self._result is None:
            self._next()
        return self._result

    def usage(self) -> Usage:
        """The prompt's tokens, and those that have been written so far."""
        return self._result.usage if self._result else self._stream.usage()

    def close(self) -> None:
        """Cancels the generation."""
        self._stream.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _poll(self, waits: bool) -> Delta | None:
        piece = self._result or self._stream.next(waits)
        if not isinstance(piece, Generation):
            return piece
        self._result = piece
        return None

    def _next(self) -> Delta | None:
        try:
            while not (delta := self._poll(waits=True)) and self._result is None:
                pass
        except KeyboardInterrupt:
            self.close()
            raise
        return delta

    async def _anext(self) -> Delta | None:
        if (delta := self._poll(waits=False)) or self._result:
            return delta
        try:
            return await self._threads.run(self._next)
        except BaseException:
            self.close()
            raise
