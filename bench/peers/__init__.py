"""One resident program for each peer, and what they share. worker.py describes what they are asked."""

import gc
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from bench.worker import Json

Task = Callable[[Json], Json]
resident: dict[object, Any] = {}


def loaded(load: Callable[..., Any], *arguments: object) -> Any:
    """`load(*arguments)`. It is kept until another is wanted, so that two never take memory at once."""
    key = (load, arguments)
    if key not in resident:
        unload()
        resident[key] = load(*arguments)
    return resident[key]


def unload() -> None:
    resident.clear()
    gc.collect()


def timed(call: Callable[[], Json]) -> Json:
    start = time.perf_counter()
    reply = call()
    return reply | {"seconds": time.perf_counter() - start}


def batches(inputs: list[Any], size: int) -> Iterator[list[Any]]:
    return (inputs[first : first + size] for first in range(0, len(inputs), size))


def time_steps(request: Json, steps: Iterable[list[int]]) -> Json:
    """`steps` does the work as it is read, and gives the first sequence's new tokens after each pass.
    If the request has any `steps`, the prompts' pass is left out."""
    start = time.perf_counter()
    tokens: list[int] = []
    for new in steps:
        if not tokens and request["steps"]:
            start = time.perf_counter()
        tokens += new
        end = time.perf_counter()
    return decoded(request, end - start, tokens)


def decoded(request: Json, seconds: float, tokens: list[int]) -> Json:
    """With `natural`, a lone sequence may end early, and speculation is allowed."""
    return {"seconds": seconds, "sample": tokens} | ({"amount": len(tokens) - 1} if request.get("natural") else {})


def divergence(request: Json, logits_of: Callable[[list[int]], Any]) -> Json:
    """Mean KL from the log-probabilities in the file `reference`, and how often the likeliest tokens agree."""
    kl, agreed = [], []
    for ids, reference in zip(request["prompts"], np.load(request["reference"], mmap_mode="r"), strict=True):
        logits = np.asarray(logits_of(ids), np.float32)[: len(reference)]
        logits = logits - logits.max(1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(1, keepdims=True))
        kl.append((np.exp(reference) * (reference - logits)).sum(1).mean())
        agreed.append((reference.argmax(1) == logits.argmax(1)).mean())
    return {"kl": float(np.mean(kl)), "top1_agreement": float(np.mean(agreed))}


def versions(*packages: str) -> str:
    return ", ".join(f"{package} {version(package)}" for package in packages)


def serve(about: Callable[[], str], tasks: Mapping[str, Task]) -> None:
    """A peer's main loop. With `cold`, a request loads its model anew, and all of it is timed."""

    def reply_to(request: Json) -> Json:
        if request["task"] == "about":
            return {"about": about()}
        task = tasks[request["task"]]
        if not request.get("cold"):
            return task(request)
        unload()
        return timed(lambda: task(request))

    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not pass for a reply.
    for line in sys.stdin:
        try:
            reply = reply_to(json.loads(line))
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)
