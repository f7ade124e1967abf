"""An inference engine for attention models, which runs Hugging Face checkpoints as they are published.

    model = simak.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    print(model.generate("Why is the sky blue?").text)

`simak.ops` has the kernels on their own, and `simak.ray` runs a model on many machines.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from simak import _core, options
from simak.aio import AsyncModel
from simak.errors import (
    BadCheckpointError,
    BadRequestError,
    BadTypeError,
    CancelledError,
    DeviceError,
    Error,
    ForkError,
    OverloadedError,
    TransferError,
    UnsupportedError,
)
from simak.loading import Tokenizer, cached_weights, clear_cached_weights, inspect, load, pull
from simak.model import Model
from simak.results import (
    Answer,
    Attention,
    AttentionLayers,
    CachedWeights,
    CallDelta,
    Candidate,
    Classification,
    Comparison,
    Delta,
    Description,
    Embedding,
    Entity,
    Filling,
    Generation,
    Inspection,
    Label,
    Prediction,
    Relevance,
    Score,
    ScoredToken,
    Statistics,
    Tagging,
    Timings,
    Tokenization,
    ToolCall,
    Usage,
)
from simak.stream import Stream

__version__ = _core.version
__all__ = [
    "Answer", "AsyncModel", "Attention", "AttentionLayers", "BadCheckpointError", "BadRequestError", "BadTypeError",
    "CachedWeights", "CallDelta", "CancelledError", "Candidate", "Classification", "Comparison", "Delta", "Description",
    "DeviceError", "Embedding", "Entity", "Error", "Filling", "ForkError", "Generation", "Inspection", "Label", "Model",
    "OverloadedError", "Prediction", "Relevance", "Score", "ScoredToken", "Statistics", "Stream", "Tagging", "Timings",
    "Tokenization", "Tokenizer", "ToolCall", "TransferError", "UnsupportedError", "Usage", "cached_weights",
    "clear_cached_weights", "inspect", "load", "ops", "options", "pull",
]  # fmt: skip

if TYPE_CHECKING:
    from simak import ops
else:

    def __getattr__(name: str) -> object:
        if name != "ops":  # It imports NumPy.
            raise AttributeError(f"module 'simak' has no attribute {name!r}")
        return import_module("simak.ops")
