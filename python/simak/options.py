"""The inputs and keyword arguments of each call. An option that is left out, or None, has its default."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypedDict

Path: TypeAlias = str | os.PathLike[str]
Precision: TypeAlias = Literal["f32", "bf16", "int8", "int4"]
Task: TypeAlias = Literal[
    "generate", "chat", "score", "compare", "embed", "rerank", "classify", "tag", "answer", "fill", "predict",
    "tokenize", "attention",
]  # fmt: skip

Text: TypeAlias = str | dict[str, Any]
"""A text. Any input may also be a dict with `text`, `token_ids`, `messages` or `values`, and options of its own."""
Tokens: TypeAlias = Text | Sequence[int]
"""A text, or token ids that are used as they are."""
Prompt: TypeAlias = Tokens | Sequence[dict[str, Any]]
"""A text, token ids, or messages: dicts with a `role` and a `content`."""
Series: TypeAlias = Sequence[float] | Sequence[Sequence[float]] | dict[str, Any]
"""A number for each timestep, or a row of them."""


class LoadOptions(TypedDict, total=False):
    precision: Precision | None  # Of the weights. The default is "bf16".
    device: Literal["cpu", "cuda"] | None
    threads: int | None  # The default is all the cores that the process may use.
    kv_memory: int | None  # The bytes that the KV cache may grow to. The default is half of the free memory.
    kv_int8: bool | None  # Keep keys and values in 8 bits.
    step_tokens: int | None  # Tokens in one forward pass.
    reuse_prefixes: bool | None
    cache_weights: bool | None  # Keep packed weights on disk.
    draft: Path | None  # A smaller model with the same tokenizer, which proposes tokens.
    context: int | None  # The most tokens in a sequence.
    rope_scaling: tuple[Literal["linear", "dynamic", "yarn"], float] | None
    adapter: Path | None  # The folder of a PEFT LoRA adapter.


class InspectOptions(TypedDict, total=False):
    precision: Precision | None
    context: int | None
    batch: int | None


class _Truncation(TypedDict, total=False):
    truncate: bool | None  # Cut an input that is too long, instead of refusing it.


class _Languages(_Truncation, total=False):
    source_lang: str | None  # For a multilingual translator, in its own codes.
    target_lang: str | None


class _Instruction(_Truncation, total=False):
    prompt: str | None  # Put before each input.
    prompt_name: str | None  # One of the model's named prompts.


class GenerateOptions(_Languages, total=False):
    """The defaults come from the model's generation_config.json."""

    system: str | None
    raw: bool | None  # Continue the text as it is, with no chat template.
    max_tokens: int | None
    min_tokens: int | None
    stop: str | Sequence[str] | None
    temperature: float | None  # 0 is greedy.
    top_k: int | None
    top_p: float | None
    min_p: float | None
    seed: int | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    no_repeat_ngram: int | None
    logit_bias: dict[int, float] | None
    beams: int | None
    length_penalty: float | None
    early_stopping: bool | Literal["never"] | None
    speculate: bool | None  # It changes the speed, and never the result.
    schema: dict[str, Any] | str | None  # A JSON Schema for the text to follow.
    top_logprobs: int | None  # Report each token's log-probability, and this many of the likeliest.
    tools: Sequence[dict[str, Any] | str] | None  # As in OpenAI's Chat Completions.
    tool_choice: Literal["auto", "none", "required"] | dict[str, Any] | None
    parallel_tool_calls: bool | None
    strict_tools: bool | None  # Hold every call to its tool's schema.
    template_variables: dict[str, Any] | str | None  # For the chat template, such as {"enable_thinking": False}.
    separate_reasoning: bool | None  # What is between <think> and </think> goes to `reasoning`.


class CompareOptions(_Languages, total=False):
    target: str | Sequence[int] | None  # What an encoder-decoder is scored on.


class ScoreOptions(CompareOptions, total=False):
    top_logprobs: int | None


class EmbedOptions(_Instruction, total=False):
    dimensions: int | None  # Keep the first so many values, without normalising again.


class RerankOptions(_Instruction, total=False):
    logit: bool | None  # Leave out the model's activation.


class ClassifyOptions(_Truncation, total=False):
    text_pair: str | None
    labels: Sequence[str] | None  # Choose among these, with an NLI model.
    template: str | None  # How a label is put to that model, with {} for the label.
    multi_label: bool | None


class TagOptions(TypedDict, total=False):
    aggregation: Literal["simple", "first", "average", "max", "none"] | None
    overlap: int | None  # Tokens that the windows of a long text share.


class AnswerOptions(TypedDict, total=False):
    max_answer_tokens: int | None
    allow_no_answer: bool | None
    window: int | None
    overlap: int | None


class FillOptions(_Truncation, total=False):
    top_k: int | None


class AttentionOptions(GenerateOptions, total=False):
    """With `max_tokens`, the maps cover what is generated too."""

    target: str | Sequence[int] | None  # What an encoder-decoder's decoder reads.
    layers: Sequence[int] | None
    heads: Sequence[int] | None
    max_weights: int | None  # Refuse maps that have more in all.


KEYWORDS = {key for name, kind in dict(globals()).items() if name.endswith("Options") for key in kind.__annotations__}
