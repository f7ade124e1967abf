"""A model's tasks for asyncio."""

# mypy: disable-error-code="no-overload-impl, overload-overlap"

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, get_args, overload

from simak.options import (
    AnswerOptions,
    AttentionOptions,
    ClassifyOptions,
    CompareOptions,
    EmbedOptions,
    FillOptions,
    GenerateOptions,
    Prompt,
    RerankOptions,
    ScoreOptions,
    Series,
    TagOptions,
    Task,
    Text,
    Tokens,
)
from simak.results import (
    Answer,
    Attention,
    Classification,
    Comparison,
    Filling,
    Floats,
    Generation,
    Score,
    Tagging,
    Tokenization,
)
from simak.stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from simak.model import Model


class AsyncModel:
    """Each task of `Model`, as a coroutine. Calls that wait at once are batched, and cancelling one ends its work."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def stream(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Stream:
        """`Model.stream`, whose result takes `async for`."""
        return self._model.stream(prompt, **options)

    if TYPE_CHECKING:

        @overload
        async def generate(
            self, prompt: Prompt, *, progress: bool | None = None, **options: Unpack[GenerateOptions]
        ) -> Generation: ...
        @overload
        async def generate(
            self, prompt: Iterable[Prompt], *, progress: bool | None = None, **options: Unpack[GenerateOptions]
        ) -> list[Generation]: ...
        @overload
        async def chat(
            self, messages: Prompt, *, progress: bool | None = None, **options: Unpack[GenerateOptions]
        ) -> Generation: ...
        @overload
        async def chat(
            self, messages: Iterable[Prompt], *, progress: bool | None = None, **options: Unpack[GenerateOptions]
        ) -> list[Generation]: ...
        @overload
        async def score(
            self, text: Tokens, *, progress: bool | None = None, **options: Unpack[ScoreOptions]
        ) -> Score: ...
        @overload
        async def score(
            self, text: Iterable[Tokens], *, progress: bool | None = None, **options: Unpack[ScoreOptions]
        ) -> list[Score]: ...
        @overload
        async def compare(
            self, reference: Model, text: Tokens, *, progress: bool | None = None, **options: Unpack[CompareOptions]
        ) -> Comparison: ...
        @overload
        async def compare(
            self,
            reference: Model,
            text: Iterable[Tokens],
            *,
            progress: bool | None = None,
            **options: Unpack[CompareOptions],
        ) -> list[Comparison]: ...
        async def embed(
            self, text: Tokens | Iterable[Tokens], *, progress: bool | None = None, **options: Unpack[EmbedOptions]
        ) -> Floats: ...
        @overload
        async def rerank(
            self, query: str, text: Text, *, progress: bool | None = None, **options: Unpack[RerankOptions]
        ) -> float: ...
        @overload
        async def rerank(
            self, query: str, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[RerankOptions]
        ) -> Floats: ...
        @overload
        async def classify(
            self, text: Text, *, progress: bool | None = None, **options: Unpack[ClassifyOptions]
        ) -> Classification: ...
        @overload
        async def classify(
            self, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[ClassifyOptions]
        ) -> list[Classification]: ...
        @overload
        async def tag(self, text: Text, *, progress: bool | None = None, **options: Unpack[TagOptions]) -> Tagging: ...
        @overload
        async def tag(
            self, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[TagOptions]
        ) -> list[Tagging]: ...
        @overload
        async def answer(
            self, question: str, text: Text, *, progress: bool | None = None, **options: Unpack[AnswerOptions]
        ) -> Answer: ...
        @overload
        async def answer(
            self, question: str, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[AnswerOptions]
        ) -> list[Answer]: ...
        @overload
        async def fill(
            self, text: Text, *, progress: bool | None = None, **options: Unpack[FillOptions]
        ) -> Filling: ...
        @overload
        async def fill(
            self, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[FillOptions]
        ) -> list[Filling]: ...
        async def predict(self, series: Series | Iterable[Series], *, progress: bool | None = None) -> Floats: ...
        @overload
        async def tokenize(self, text: Text, *, progress: bool | None = None) -> Tokenization: ...
        @overload
        async def tokenize(self, text: Iterable[Text], *, progress: bool | None = None) -> list[Tokenization]: ...
        @overload
        async def attention(
            self, prompt: Prompt | Series, *, progress: bool | None = None, **options: Unpack[AttentionOptions]
        ) -> Attention: ...
        @overload
        async def attention(
            self,
            prompt: Iterable[Prompt | Series],
            *,
            progress: bool | None = None,
            **options: Unpack[AttentionOptions],
        ) -> list[Attention]: ...


def _add_coroutine(task: str) -> None:
    async def call(self: AsyncModel, *inputs: Any, **options: Any) -> Any:
        self._model._engine.check()  # A forked process would wait for the parent's threads.
        return await self._model._threads.run(partial(getattr(self._model, task), *inputs, **options))

    call.__name__, call.__qualname__, call.__doc__ = task, f"AsyncModel.{task}", f"`Model.{task}`, as a coroutine."
    setattr(AsyncModel, task, call)


for _task in get_args(Task):
    _add_coroutine(_task)
