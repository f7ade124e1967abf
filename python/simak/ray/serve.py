"""A deployment for Ray Serve, which balances the calls and replaces a replica that is lost."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import AsyncIterator
from typing import Any, get_args

import numpy as np
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

import simak
from simak.options import LoadOptions, Path, Task
from simak.ray._worker import load_share, locate

# Attention maps are too large to send, and so is a model to compare with.
_TASKS = [task for task in get_args(Task) if task not in ("attention", "compare")]
# A replica batches the calls that it has at once, and Ray's default is 5.
_CALLS_AT_ONCE = 256
_MOST_BODY_BYTES = 16 << 20


def deployment(
    model: Path, *, replicas: int | str = 1, cpus: int = 1, load: LoadOptions | None = None, **settings: Any
) -> serve.Application:
    """An application for `ray.serve.run`: `replicas` copies of the model, each with `cpus` threads.

    Its handle has the tasks of `simak.Model`, and `stream`. Over HTTP, POST /TASK takes a JSON object with `input` and
    the task's keywords. `load` has the keywords of `simak.load`, and `settings` those of `ray.serve.deployment`.
    """
    load = load or {}
    resources = {"num_cpus": cpus, "num_gpus": 1 if load.get("device") == "cuda" else 0}
    settings = {"name": "simak", "max_ongoing_requests": _CALLS_AT_ONCE, **settings}
    settings["ray_actor_options"] = resources | settings.get("ray_actor_options", {})
    return serve.deployment(num_replicas=replicas, **settings)(Replica).bind(locate(model), load)


class Replica:
    """One copy of a model."""

    def __init__(self, model: str, load: LoadOptions) -> None:
        self.model = load_share(model, load)

    def __getattr__(self, task: str) -> Any:
        if task not in _TASKS:
            raise AttributeError(task)
        return getattr(self.model.aio, task)

    async def describe(self) -> simak.Description:
        return self.model.description

    async def stream(self, prompt: Any, **options: Any) -> AsyncIterator[str]:
        with self.model.stream(prompt, **options) as pieces:
            async for piece in pieces:
                yield piece

    async def __call__(self, request: Request) -> Response:
        task = request.url.path.rpartition("/")[2]
        if task not in _TASKS or request.method != "POST":
            return _refusal(404, f"POST to one of {', '.join(_TASKS)}")
        # A page of another site can send other types without the browser asking first.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return _refusal(415, "the Content-Type must be application/json")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MOST_BODY_BYTES:
                return _refusal(413, f"the body may have {_MOST_BODY_BYTES} bytes")
        try:
            options = json.loads(body)
            if not isinstance(options, dict) or "input" not in options:
                return _refusal(400, 'the body must be a JSON object with an "input"')
            first = {"rerank": "query", "answer": "question"}.get(task)
            inputs = [options.pop(first, None)] if first else []
            result = await getattr(self, task)(*inputs, options.pop("input"), progress=False, **options)
        except (TypeError, ValueError, RecursionError, simak.UnsupportedError, simak.OverloadedError) as error:
            return _refusal(400, str(error))
        return Response(json.dumps({"result": result}, default=_plain), media_type="application/json")


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else dataclasses.asdict(value)
