"""PyTorch, `transformers` and `sentence-transformers`. Each task returns the call to time, which gives a sample."""

import copy
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from bench.peers import batches, divergence, loaded, serve, time_steps, timed, versions
from bench.worker import Json
from examples.recurrent import models as recurrent_models

Call = Callable[[], Json]

MODEL_CLASSES = {
    "decoder": "AutoModelForCausalLM",
    "generate": "AutoModelForSeq2SeqLM",
    "answer": "AutoModelForQuestionAnswering",
}
PIPELINES = {
    "classify": "text-classification",
    "zero_shot": "zero-shot-classification",
    "tag": "token-classification",
    "fill": "fill-mask",
}
# The defaults of the question-answering pipeline of `transformers` 4, and of simak.
WINDOW, OVERLAP, ANSWER_TOKENS = 384, 128, 15


def load(task: str, folder: str, dtype_name: str) -> Any:
    dtype = getattr(torch, dtype_name)
    if task in MODEL_CLASSES:
        return getattr(transformers, MODEL_CLASSES[task]).from_pretrained(folder, dtype=dtype)
    if task == "recurrent":
        return recurrent_models.load(Path(folder)).to(dtype)
    if task in PIPELINES:
        return transformers.pipeline(PIPELINES[task], model=folder, dtype=dtype, device="cpu")
    from sentence_transformers import CrossEncoder, SentenceTransformer  # Slow to import.

    kind = CrossEncoder if task == "rerank" else SentenceTransformer
    return kind(folder, device="cpu", model_kwargs={"dtype": dtype})


@cache
def tokenizer_for(folder: str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(folder)


def attention(request: Json) -> Call:
    def random(heads: int) -> Any:
        return torch.randn(1, heads, request["length"], request["head_size"]).to(getattr(torch, request["dtype"]))

    grouped = request["K and V"] == "grouped"
    q = random(request["heads"])
    k, v = (random(request["kv_heads" if grouped else "heads"]) for _ in range(2))

    def call() -> Json:
        for _ in range(request.get("repeats", 1)):
            torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=grouped)
        return {}

    def materialised() -> Json:
        scores = (q * request["head_size"] ** -0.5) @ k.mT
        scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool).triu_(1), -torch.inf)
        scores.softmax(-1) @ v
        return {}

    if request.get("store_only"):
        return dict
    return materialised if request.get("materialised") else call


def recurrent(model: Any, request: Json) -> Call:
    """Sources are sorted by length, so that most batches need no packing."""
    sources = sorted(request["prompts"], key=len)
    first, tokens = sources.index(request["prompts"][0]), request["max_tokens"]

    def call() -> Json:
        outputs = []
        for batch in batches(sources, request["batch"]):
            padded = torch.tensor([source + [0] * (len(batch[-1]) - len(source)) for source in batch])
            outputs += model.greedy(padded, torch.tensor(list(map(len, batch))), tokens, tokens)
        return {"sample": outputs[first]}

    return call


@lru_cache(1)
def cache_after(model: Any, prefix: tuple[int, ...]) -> Any:
    return model(torch.tensor([prefix]), logits_to_keep=1).past_key_values


def decoder(request: Json) -> Json:
    model = loaded(load, "decoder", request["model"], request["dtype"])

    def steps() -> Iterator[list[int]]:
        ids, cache = torch.tensor(request["prompts"]), None
        if request.get("reuse"):
            cache = copy.deepcopy(cache_after(model, tuple(request["prompts"][0][:-1])))
            ids = ids[:, -1:]
        for _ in range(request["steps"] + 1):
            output = model(ids, cache=cache, logits_to_keep=1)
            ids, cache = output.logits.argmax(-1), output.past_key_values
            yield ids[0].tolist()
            if request.get("natural") and ids[0] == model.config.eos_token_id:
                return

    return time_steps(request, steps())


def accuracy(request: Json) -> Json:
    """With `save`, its log-probabilities become the reference."""
    model = loaded(load, "decoder", request["model"], request["dtype"])

    def logits_of(ids: list[int]) -> Any:
        return model(torch.tensor([ids])).logits[0, :-1].float()

    if "save" not in request:
        return divergence(request, logits_of)
    np.save(request["save"], [logits_of(ids).log_softmax(-1).numpy() for ids in request["prompts"]])
    return {}


def by_length(request: Json) -> list[str]:
    """In this order a batch needs the least padding."""
    return sorted(request["texts"], key=len)


def generate(model: Any, request: Json) -> Call:
    texts = by_length(request)
    tokenizer = tokenizer_for(request["model"])
    settings = {"num_beams": request["beams"], "max_new_tokens": request["max_tokens"], "do_sample": False}

    def call() -> Json:
        outputs, tokens = [], 0
        for batch in batches(texts, request["batch"]):
            ids = model.generate(**tokenizer(batch, padding=True, return_tensors="pt"), **settings)[:, 1:]
            outputs += tokenizer.batch_decode(ids, skip_special_tokens=True)
            ends = ids == tokenizer.eos_token_id
            tokens += int((ends.cumsum(1) - ends.long() == 0).sum())
        outputs = [outputs[texts.index(text)] for text in request["texts"]]
        return {"amount": tokens, "sample": outputs[0], "outputs": outputs}

    return call


def answer(model: Any, request: Json, texts: list[str], first: int) -> Call:
    """`transformers` 5 has no pipeline for this, so here is the least that one would do."""
    tokenizer = tokenizer_for(request["model"])
    windows = {"truncation": "only_second", "max_length": WINDOW, "stride": OVERLAP, "return_overflowing_tokens": True}

    def call() -> Json:
        answers = []
        for batch in batches(texts, request["batch"]):
            inputs = tokenizer([request["query"]] * len(batch), batch, padding=True, return_tensors="pt", **windows)
            output = model(inputs["input_ids"], attention_mask=inputs["attention_mask"])
            outside = torch.tensor([[part != 1 for part in window.sequence_ids] for window in inputs.encodings])
            start, end = (x.float().masked_fill(outside, -1e4).softmax(-1) for x in output.to_tuple())
            scores, spans = (start[:, :, None] * end[:, None]).triu().tril(ANSWER_TOKENS - 1).flatten(1).max(1)
            for index, text in enumerate(batch):
                best = int((scores * (inputs["overflow_to_sample_mapping"] == index)).argmax())
                low, high = (inputs.encodings[best].offsets[i] for i in divmod(int(spans[best]), start.shape[1]))
                answers.append(text[low[0] : high[1]])
        return {"sample": answers[first]}

    return call


def call_for(request: Json) -> Call:
    task = request["task"]
    if task == "attention":
        return attention(request)
    model = loaded(load, task, request["model"], request["dtype"])
    if task == "recurrent":
        return recurrent(model, request)
    if task == "generate":
        return generate(model, request)
    texts, size = by_length(request), request["batch"]
    first = texts.index(request["texts"][0])
    if task == "answer":
        return answer(model, request, texts, first)
    samples: dict[str, Callable[[], object]] = {
        "embed": lambda: float(model.encode(texts, batch_size=size)[first][0]),
        "rerank": lambda: float(model.predict([(request["query"], text) for text in texts], batch_size=size)[first]),
        "classify": lambda: model(texts, batch_size=size)[first]["label"],
        "zero_shot": lambda: model(texts, candidate_labels=request["labels"], batch_size=size)[first]["labels"][0],
        "tag": lambda: len(model(texts, aggregation_strategy="simple", batch_size=size)[first]),
        # The pipeline unwraps a list of one.
        "fill": lambda: (model(texts, batch_size=size)[first] if len(texts) > 1 else model(texts[0]))[0]["token"],
    }
    return lambda: {"sample": samples[task]()}


def reply_to(request: Json) -> Json:
    torch.set_num_threads(request["threads"])
    if request["task"] in ("decoder", "divergence"):
        with torch.inference_mode():
            return (decoder if request["task"] == "decoder" else accuracy)(request)
    call = call_for(request)
    with torch.inference_mode():
        return timed(call)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tasks = [*MODEL_CLASSES, *PIPELINES, "attention", "divergence", "embed", "recurrent", "rerank"]
    serve(lambda: versions("torch", "transformers", "sentence-transformers"), dict.fromkeys(tasks, reply_to))
