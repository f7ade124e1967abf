"""A loaded model."""

# A str is also an iterable of them.
# mypy: disable-error-code=overload-overlap

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import length_hint
from typing import TYPE_CHECKING, Any, NoReturn, overload

from simak import _core, _inputs
from simak._progress import Progress
from simak._threads import Threads, check_wanted
from simak.aio import AsyncModel
from simak.errors import BadRequestError, BadTypeError, Error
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
    Description,
    Filling,
    Floats,
    Generation,
    Score,
    Statistics,
    Tagging,
    Tokenization,
)
from simak.stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Inputs that a call keeps in the engine. Each has at least one token to run, so they fill its steps.
_WINDOW = 1024


class Model:
    """What `simak.load` returns. Any thread may call it, and all that is pending is batched together.

    Each task takes one input and returns its result, or takes a list and returns the results in order. The first input
    that fails raises its error, which `map` does not. `simak.options` describes the keywords. `progress` turns the bar
    on or off; by default it appears for long lists, on a terminal or in a notebook.
    """

    def __init__(self, engine: _core.Engine) -> None:
        self._engine = engine
        self._threads = Threads()
        self.description: Description = engine.describe()

    @overload
    def generate(
        self, prompt: Prompt, *, progress: bool | None = None, **options: Unpack[GenerateOptions]
    ) -> Generation: ...
    @overload
    def generate(
        self, prompt: Iterable[Prompt], *, progress: bool | None = None, **options: Unpack[GenerateOptions]
    ) -> list[Generation]: ...
    def generate(self, prompt: Any, *, progress: bool | None = None, **options: Unpack[GenerateOptions]) -> Any:
        """Continues, answers, translates or summarises. A text is one user turn if the model has a chat template."""
        return self._run("generate", prompt, options, progress)

    @overload
    def chat(
        self, messages: Prompt, *, progress: bool | None = None, **options: Unpack[GenerateOptions]
    ) -> Generation: ...
    @overload
    def chat(
        self, messages: Iterable[Prompt], *, progress: bool | None = None, **options: Unpack[GenerateOptions]
    ) -> list[Generation]: ...
    def chat(self, messages: Any, *, progress: bool | None = None, **options: Unpack[GenerateOptions]) -> Any:
        """The next turn of a conversation, which is a list of dicts with a `role` and a `content`."""
        return self._run("chat", messages, options, progress)

    @overload
    def score(self, text: Tokens, *, progress: bool | None = None, **options: Unpack[ScoreOptions]) -> Score: ...
    @overload
    def score(
        self, text: Iterable[Tokens], *, progress: bool | None = None, **options: Unpack[ScoreOptions]
    ) -> list[Score]: ...
    def score(self, text: Any, *, progress: bool | None = None, **options: Unpack[ScoreOptions]) -> Any:
        """The log-probability of each token given those before it; of `target` for an encoder-decoder."""
        return self._run("score", text, options, progress)

    @overload
    def compare(
        self, reference: Model, text: Tokens, *, progress: bool | None = None, **options: Unpack[CompareOptions]
    ) -> Comparison: ...
    @overload
    def compare(
        self,
        reference: Model,
        text: Iterable[Tokens],
        *,
        progress: bool | None = None,
        **options: Unpack[CompareOptions],
    ) -> list[Comparison]: ...
    def compare(
        self, reference: Model, text: Any, *, progress: bool | None = None, **options: Unpack[CompareOptions]
    ) -> Any:
        """How far the predictions are from those of `reference`, which is usually this model in a higher precision."""
        return self._run("compare", text, {**options, "reference": reference}, progress)

    def embed(
        self, text: Tokens | Iterable[Tokens], *, progress: bool | None = None, **options: Unpack[EmbedOptions]
    ) -> Floats:
        """A text's vector, or a matrix with a row for each text."""
        return self._run("embed", text, options, progress, "embedding")

    @overload
    def rerank(
        self, query: str, text: Text, *, progress: bool | None = None, **options: Unpack[RerankOptions]
    ) -> float: ...
    @overload
    def rerank(
        self, query: str, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[RerankOptions]
    ) -> Floats: ...
    def rerank(self, query: str, text: Any, *, progress: bool | None = None, **options: Unpack[RerankOptions]) -> Any:
        """How well each text answers `query`, in the order of the texts."""
        return self._run("rerank", text, {**options, "query": query}, progress, "score")

    @overload
    def classify(
        self, text: Text, *, progress: bool | None = None, **options: Unpack[ClassifyOptions]
    ) -> Classification: ...
    @overload
    def classify(
        self, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[ClassifyOptions]
    ) -> list[Classification]: ...
    def classify(self, text: Any, *, progress: bool | None = None, **options: Unpack[ClassifyOptions]) -> Any:
        """Scores the model's labels, or with an NLI model those in `labels`."""
        return self._run("classify", text, options, progress)

    @overload
    def tag(self, text: Text, *, progress: bool | None = None, **options: Unpack[TagOptions]) -> Tagging: ...
    @overload
    def tag(
        self, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[TagOptions]
    ) -> list[Tagging]: ...
    def tag(self, text: Any, *, progress: bool | None = None, **options: Unpack[TagOptions]) -> Any:
        """Finds named entities in a text of any length."""
        return self._run("tag", text, options, progress)

    @overload
    def answer(
        self, question: str, text: Text, *, progress: bool | None = None, **options: Unpack[AnswerOptions]
    ) -> Answer: ...
    @overload
    def answer(
        self, question: str, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[AnswerOptions]
    ) -> list[Answer]: ...
    def answer(
        self, question: str, text: Any, *, progress: bool | None = None, **options: Unpack[AnswerOptions]
    ) -> Any:
        """Finds the part of a text that answers `question`."""
        return self._run("answer", text, {**options, "question": question}, progress)

    @overload
    def fill(self, text: Text, *, progress: bool | None = None, **options: Unpack[FillOptions]) -> Filling: ...
    @overload
    def fill(
        self, text: Iterable[Text], *, progress: bool | None = None, **options: Unpack[FillOptions]
    ) -> list[Filling]: ...
    def fill(self, text: Any, *, progress: bool | None = None, **options: Unpack[FillOptions]) -> Any:
        """The likeliest tokens for each of the model's mask tokens in a text."""
        return self._run("fill", text, options, progress)

    def predict(self, series: Series | Iterable[Series], *, progress: bool | None = None) -> Floats:
        """A recurrent model's output for [timesteps] or [timesteps, values], or a row for each of a batch of those.

        A batch is [series, timesteps, values], also where a timestep has one value.
        """
        return self._run("predict", series, {}, progress, "values")

    @overload
    def tokenize(self, text: Text, *, progress: bool | None = None) -> Tokenization: ...
    @overload
    def tokenize(self, text: Iterable[Text], *, progress: bool | None = None) -> list[Tokenization]: ...
    def tokenize(self, text: Any, *, progress: bool | None = None) -> Any:
        """A text's tokens, with the special ones that the model adds."""
        return self._run("tokenize", text, {}, progress)

    @overload
    def attention(
        self, prompt: Prompt | Series, *, progress: bool | None = None, **options: Unpack[AttentionOptions]
    ) -> Attention: ...
    @overload
    def attention(
        self, prompt: Iterable[Prompt | Series], *, progress: bool | None = None, **options: Unpack[AttentionOptions]
    ) -> list[Attention]: ...
    def attention(self, prompt: Any, *, progress: bool | None = None, **options: Unpack[AttentionOptions]) -> Any:
        """The attention maps of an input, and with `max_tokens` of what is generated after it."""
        return self._run("attention", prompt, options, progress)

    def stream(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Stream:
        """As `generate` for one prompt, but gives the text as it is written."""
        return Stream(self._engine, self._engine.stream(prompt, options), self._threads)

    def map(self, task: Task, inputs: Iterable[Any], *, progress: bool | None = None, **options: Any) -> Iterator[Any]:
        """Yields each input's result in order, or its `simak.Error`, so that a failure does not stop the rest.

        It reads up to 1,024 inputs ahead, so its memory does not grow with their number.
        """
        if (each := _inputs.many(task, inputs)) is None:
            raise BadTypeError(f"map takes a list or an iterator of inputs, not one {type(inputs).__name__}")
        return self._results(self._batch(task, options), each, progress)

    def decode(self, token_ids: Sequence[int]) -> str:
        """The text of some tokens, with the special ones."""
        return self._engine.decode(token_ids)

    @property
    def aio(self) -> AsyncModel:
        """The same tasks for asyncio, such as `await model.aio.embed(texts)`."""
        return AsyncModel(self)

    def statistics(self) -> Statistics:
        """How busy the model is."""
        return self._engine.statistics()

    def separate(self) -> Model:
        """Another handle on the same weights, for another user. Neither finds the other's prefixes in the cache."""
        return Model(self._engine.separate())

    def close(self) -> None:
        """Cancels what is pending, and frees the model's memory and threads, as dropping it does."""
        self._engine.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        about = self.description
        return f"<simak.Model: {about.architecture} on {about.device}, for {', '.join(about.tasks)}>"

    def __reduce__(self) -> NoReturn:
        raise BadTypeError("a model cannot be copied or pickled; call simak.load in each process")

    def _batch(self, task: str, options: Mapping[str, object]) -> _core.Batch:
        if task == "chat" and options.get("raw"):
            raise BadRequestError("chat needs the chat template, which `raw` turns off")
        if task == "compare":
            if not isinstance(reference := options.get("reference"), Model):
                raise BadTypeError(f"reference: expected a simak.Model, not {type(reference).__name__}")
            options = {**options, "reference": reference._engine}
        return self._engine.batch(task, options)

    def _run(self, task: str, given: Any, options: Mapping[str, object], progress: bool | None, field: str = "") -> Any:
        """With `field`, only that of each result, and of a list's as one array."""
        batch = self._batch(task, options)
        reads_numbers = task == "attention" and "predict" in self.description.tasks
        inputs = _inputs.many("predict" if reads_numbers else task, given)
        results = []
        try:
            for result in _one(batch, given) if inputs is None else self._results(batch, inputs, progress):
                if isinstance(result, Error):
                    if inputs is not None:
                        result.args = (f"input {result.index}: {result}",)
                    raise result
                results.append(getattr(result, field) if field else result)
        finally:
            batch.close()  # A notebook keeps a traceback's frames, and so would keep the work going.
        if inputs is None:
            return results[0]
        if not field:
            return results
        import numpy as np

        if field != "score" and len({len(row) for row in results}) > 1:
            raise BadRequestError("the rows differ in length, so they make no matrix; use map")
        return np.array(results, np.float32) if results or field == "score" else np.empty((0, 0), np.float32)

    def _results(self, batch: _core.Batch, inputs: Iterable[Any], progress: bool | None) -> Generator[Any]:
        bar, total, unread = Progress(progress), length_hint(inputs), iter(inputs)
        read = done = 0
        try:
            while (more := list(islice(unread, _WINDOW - read + done))) or done < read:
                read += len(more)
                for result in batch.advance(more):
                    if isinstance(result, Error):
                        result.index = done
                    done += 1
                    yield result
                bar.count(done, total)
                check_wanted()
        finally:
            batch.close()
            bar.close()


def _one(batch: _core.Batch, given: object) -> list[Any]:
    results = batch.advance([given])
    while not results:
        check_wanted()
        results = batch.advance([])
    return results
