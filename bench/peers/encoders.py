"""What lies around an encoder, for the peers that only run one: tokenizing, batching, pooling."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import tokenizers

from bench.peers import batches, timed
from bench.worker import Json

#: Takes BERT's three inputs by name, and gives the last hidden states, or a reranker's logits.
Encoder = Callable[[dict[str, Any]], Any]
FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


@cache
def tokenizer_for(folder: str, most_tokens: int) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens)
    return tokenizer


def streams_for(request: Json) -> int:
    """Batches run side by side, each on a thread, which spares the threads from waiting for each other at every op."""
    return 1 if request.get("one by one") else request["threads"]


def batch_size(request: Json) -> int:
    return min(request["batch"], math.ceil(len(request["texts"]) / streams_for(request)))


def time_encoder(request: Json, encoder: Encoder) -> Json:
    tokenizer, texts = tokenizer_for(request["model"], request["most tokens"]), request["texts"]
    inputs = [(request["query"], text) for text in texts] if request["task"] == "rerank" else texts

    def run(encodings: list[Any]) -> Any:
        for encoding in encodings:
            encoding.pad(len(encodings[0]))
        arrays = {name: np.array([getattr(item, field) for item in encodings]) for name, field in FIELDS.items()}
        output = encoder(arrays)
        if request["task"] == "rerank":
            return output[:, 0].copy()
        sums = (arrays["attention_mask"][:, None].astype(np.float32) @ output)[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def call() -> Json:
        if request.get("one by one"):
            return {"outputs": np.concatenate([run([tokenizer.encode(text)]) for text in inputs])}
        encodings = tokenizer.encode_batch_fast(inputs)
        order = np.argsort([-len(encoding) for encoding in encodings])
        with ThreadPoolExecutor(streams_for(request)) as pool:
            outputs = list(pool.map(run, batches([encodings[index] for index in order], batch_size(request))))
        return {"outputs": np.concatenate(outputs)[np.argsort(order)]}

    reply = timed(call)
    outputs = reply.pop("outputs")
    return reply | {"sample": float(outputs.flat[0])} | ({"outputs": outputs.tolist()} if "outputs" in request else {})
