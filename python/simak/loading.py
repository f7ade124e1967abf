"""The calls that name a model: a folder, or a Hugging Face id (`org/name[@revision]`), which is downloaded."""

# mypy: disable-error-code=overload-overlap

from __future__ import annotations

import importlib
import os
import pathlib
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from simak import _core, _inputs
from simak._progress import Progress
from simak.model import Model
from simak.options import InspectOptions, LoadOptions, Path
from simak.results import CachedWeights, Inspection, Tokenization

if TYPE_CHECKING:
    from typing_extensions import Unpack

_T = TypeVar("_T")


def load(model: Path, *, progress: bool | None = None, **options: Unpack[LoadOptions]) -> Model:
    """Loads a folder, or a Hugging Face id, which is downloaded unless it is cached.

    `simak.options.LoadOptions` describes the keywords, such as `precision="f32"` and `threads=4`.
    """
    loading = _core.load(model, options)
    # NumPy is slow to import, so that is done while the model loads. Not on this thread: it cannot be imported again
    # after a Ctrl-C.
    importing = threading.Thread(target=importlib.import_module, args=["numpy"])
    importing.start()
    loaded = _finish(loading, progress)
    importing.join()
    return Model(loaded)


def inspect(model: Path, **options: Unpack[InspectOptions]) -> Inspection:
    """Describes a model from its config and its tensors' headers, without loading it."""
    return _finish(_core.inspect(model, options), None)


def pull(model: Path, *, progress: bool | None = None) -> pathlib.Path:
    """Brings the cached copy of a model up to date, and returns its folder."""
    return pathlib.Path(os.fsdecode(_finish(_core.pull(model), progress)))


def cached_weights() -> list[CachedWeights]:
    """The packed weights that are kept on disk, those that were used last first."""
    return _core.cached_weights()


def clear_cached_weights() -> None:
    """Deletes them. They are made again when a model is next loaded."""
    _core.clear_cached_weights()


class Tokenizer:
    """A model's tokenizer alone: only its files are downloaded."""

    def __init__(self, model: Path, *, progress: bool | None = None) -> None:
        self._tokenizer = _finish(_core.load_tokenizer(model), progress)

    @overload
    def tokenize(self, text: str) -> Tokenization: ...
    @overload
    def tokenize(self, text: Iterable[str]) -> list[Tokenization]: ...
    def tokenize(self, text: Any) -> Any:
        """A text's tokens, with the special ones that the model adds."""
        texts = _inputs.many("tokenize", text)
        return self._tokenizer.tokenize(text) if texts is None else [self._tokenizer.tokenize(each) for each in texts]


def _finish(loading: _core.Loading[_T], progress: bool | None) -> _T:
    bar = Progress(progress)
    try:
        while (result := loading.poll()) is None:
            bar.download(*loading.progress())
        return result
    finally:
        loading.cancel()
        bar.close()
