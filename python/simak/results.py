"""What a model returns. The fields are named as those of the command's --json lines."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from simak.errors import BadRequestError

if TYPE_CHECKING:
    import numpy as np

    from simak import _core, options

Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.float32]]"
MapKind: TypeAlias = Literal["encoder", "decoder", "cross"]
Family: TypeAlias = Literal["decoder-only", "encoder-only", "encoder-decoder"]

# A page takes 2.7 bytes for each weight, and stays in the notebook's file.
_MOST_WEIGHTS_SHOWN = 4_000_000


@dataclass(slots=True)
class Usage:
    """Counts of tokens."""

    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    truncated_tokens: int


@dataclass(slots=True)
class Timings:
    """Seconds since the input was submitted, and how many guessed tokens were checked and were right."""

    first_token: float
    total: float
    drafted_tokens: int
    accepted_tokens: int


@dataclass(slots=True)
class ScoredToken:
    """A generated token by the model's own distribution, and the likeliest ones as (id, log-probability)."""

    token_id: int
    logprob: float
    top: list[tuple[int, float]]


@dataclass(slots=True)
class ToolCall:
    """The model's request to run a tool. `arguments` is JSON."""

    name: str
    arguments: str


@dataclass(slots=True)
class CallDelta:
    """A piece of the tool call `index`. Only its first piece has the name."""

    index: int
    name: str
    arguments: str


@dataclass(slots=True)
class Delta:
    """What a generation has added since the last one."""

    text: str
    reasoning: str
    tool_calls: list[CallDelta]
    logprobs: list[ScoredToken]


@dataclass(slots=True)
class Generation:
    """New text. `token_ids` has the end token too, and `score` is that of a beam search."""

    text: str
    token_ids: list[int]
    finish_reason: Literal["end", "stop", "length", "context"]
    reasoning: str
    tool_calls: list[ToolCall]
    logprobs: list[ScoredToken]
    score: float | None
    usage: Usage
    timings: Timings

    def __str__(self) -> str:
        return self.text


@dataclass(slots=True, eq=False)
class Score:
    """`logprobs` has a value for each token after the first."""

    token_ids: list[int]
    logprobs: Floats
    top_logprobs: list[list[tuple[int, float]]]
    perplexity: float
    usage: Usage


@dataclass(slots=True)
class Comparison:
    """How far predictions are from a reference's. `kl` is the mean of KL(reference || model), in nats."""

    positions: int
    kl: float
    top1_agreement: float
    perplexity: float
    reference_perplexity: float
    usage: Usage

    @property
    def perplexity_change(self) -> float:
        """As a share of the reference's."""
        return self.perplexity / self.reference_perplexity - 1


@dataclass(slots=True, eq=False)
class Embedding:
    """What `Model.map` gives for "embed"."""

    embedding: Floats
    usage: Usage


@dataclass(slots=True)
class Relevance:
    """What `Model.map` gives for "rerank"."""

    score: float
    usage: Usage


@dataclass(slots=True, eq=False)
class Prediction:
    """What `Model.map` gives for "predict"."""

    values: Floats
    usage: Usage


@dataclass(slots=True)
class Label:
    """One of a classifier's labels."""

    label: str
    score: float


@dataclass(slots=True)
class Classification:
    """All the labels, the best first."""

    labels: list[Label]
    usage: Usage


@dataclass(slots=True)
class Entity:
    """`text` is `input[start:end]`."""

    label: str
    text: str
    start: int
    end: int
    score: float


@dataclass(slots=True)
class Tagging:
    """The entities, in the order of the text."""

    entities: list[Entity]
    usage: Usage


@dataclass(slots=True)
class Answer:
    """`text` is `input[start:end]`, and is empty if there is no answer."""

    text: str
    start: int
    end: int
    score: float
    usage: Usage


@dataclass(slots=True)
class Candidate:
    """A token that may stand for a mask, and its probability."""

    text: str
    token_id: int
    score: float


@dataclass(slots=True)
class Filling:
    """For each mask, the likeliest tokens, the best first."""

    masks: list[list[Candidate]]
    usage: Usage

    @property
    def candidates(self) -> list[Candidate]:
        """Those of the first mask."""
        return self.masks[0]


@dataclass(slots=True)
class Tokenization:
    """`offsets` are where the tokens start and end in the text."""

    token_ids: list[int]
    tokens: list[str]
    offsets: list[tuple[int, int]]


@dataclass(slots=True, eq=False)
class Attention:
    """Each map is [layer, head, query, key], and `layers` and `heads` say which it has. A notebook shows them.

    An encoder-decoder's `tokens` are its decoder's. `text` is what was generated.
    """

    maps: dict[MapKind, Floats] = field(repr=False)
    layers: dict[MapKind, list[int]]
    heads: dict[MapKind, list[int]]
    tokens: list[str]
    source_tokens: list[str]
    text: str | None
    usage: Usage
    _native: _core.Maps = field(repr=False)

    def html(self, title: str = "Attention") -> str:
        """A page that shows the maps, and needs nothing else."""
        return self._native.html(title)

    def save(self, path: options.Path) -> None:
        """Writes a .html page or a .safetensors file."""
        file = Path(path)
        if file.suffix not in (".html", ".htm", ".safetensors"):
            raise BadRequestError(f"the name must end in .html or .safetensors, and {file.name} does not")
        file.write_bytes(self._native.safetensors() if file.suffix == ".safetensors" else self.html().encode())

    def bertviz(self) -> dict[str, Any]:
        """The arguments of BertViz's `head_view` and `model_view`, which take a PyTorch tensor for each layer."""
        import torch

        layers = {kind: tuple(torch.from_numpy(weights[:, None])) for kind, weights in self.maps.items()}
        if not self.source_tokens:
            return {"attention": next(iter(layers.values())), "tokens": self.tokens}
        maps = {f"{kind}_attention": tensors for kind, tensors in layers.items()}
        return {**maps, "encoder_tokens": self.source_tokens, "decoder_tokens": self.tokens}

    def _repr_html_(self) -> str:
        if (weights := sum(each.size for each in self.maps.values())) > _MOST_WEIGHTS_SHOWN:
            return f"<p>{weights:,} weights are too many to show here: choose layers and heads, or save a page.</p>"
        page = html.escape(self.html())
        return f'<iframe sandbox="allow-scripts allow-downloads" width="100%" height="720" srcdoc="{page}"></iframe>'


@dataclass(slots=True)
class Description:
    """What was loaded, and how it runs. `tasks` are the methods that it supports."""

    architecture: str
    family: Family
    vocabulary: int
    context: int | None
    has_chat_template: bool
    weights: int
    weight_bytes: int
    kv_bytes_per_token: int
    device: str
    threads: int
    tasks: list[str]


@dataclass(slots=True)
class Statistics:
    """How busy a model is, as of its last step. The slots of the KV cache's pages are summed over all steps."""

    running: int
    waiting: int
    steps: int
    preemptions: int
    drafted_tokens: int
    accepted_tokens: int
    pages: int
    kv_bytes: int
    kv_capacity_bytes: int
    allocated_slots: int
    filled_slots: int


@dataclass(slots=True)
class AttentionLayers:
    """One kind of attention in a model."""

    kind: MapKind
    layers: int
    query_heads: int
    kv_heads: int
    head_size: int
    window: int | None
    sliding_layers: int


@dataclass(slots=True)
class Inspection:
    """What a model is made of. `kv_bytes` is for `batch` sequences of `context` tokens."""

    architecture: str
    family: Family
    width: int
    vocabulary: int
    attention: list[AttentionLayers]
    traits: dict[str, str]
    parameters: int
    parts: dict[str, int]
    weight_bytes: int
    kv_bytes_per_token: int
    context: int
    batch: int
    kv_bytes: int


@dataclass(slots=True)
class CachedWeights:
    """An entry of the cache of packed weights. A damaged one has only a file and a size."""

    model: str
    precision: str
    adapter: str
    file: str
    bytes: int
