"""ONNX Runtime for encoders, and its GenAI library for decoders. optimum.py has its encoder-decoders."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import onnxruntime
import onnxruntime_genai as genai

from bench.conversions import converted
from bench.peers import batches, divergence, loaded, serve, time_steps, versions
from bench.peers.encoders import streams_for, time_encoder
from bench.worker import Json

MOST_SEQUENCES = 32  # GenAI refuses a larger batch.


def load_encoder(file: str, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def encode(request: Json) -> Json:
    file = converted(request["model"], "onnx", request["weights"]) / "model.onnx"
    session = loaded(load_encoder, str(file), request["threads"] // streams_for(request))
    return time_encoder(request, lambda arrays: session.run(None, arrays)[0])


def load_decoder(folder: str, threads: int) -> Any:
    config = genai.Config(folder)
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    return genai.Model(config)


def model_for(request: Json) -> Any:
    return loaded(load_decoder, str(converted(request["model"], "onnx-genai", request["weights"])), request["threads"])


def generator_for(model: Any, sequences: int, length: int, natural: bool = False) -> Any:
    params = genai.GeneratorParams(model)
    params.set_search_options(batch_size=sequences, max_length=length, min_length=0 if natural else length)
    return genai.Generator(model, params)


@lru_cache(1)
def generator_after(model: Any, prompt: tuple[int, ...], length: int) -> Any:
    generator = generator_for(model, 1, length)
    generator.append_tokens(np.array(prompt, np.int32))
    return generator


def decoder(request: Json) -> Json:
    replies = [decode_batch(request, np.array(part, np.int32)) for part in batches(request["prompts"], MOST_SEQUENCES)]
    return replies[0] | {"seconds": sum(reply["seconds"] for reply in replies)}


def decode_batch(request: Json, prompts: Any) -> Json:
    model = model_for(request)
    length = prompts.shape[1] + request["steps"] + 1
    if "reuse" in request:
        generator = generator_after(model, tuple(prompts[0]), length)
        generator.rewind_to(prompts.shape[1] - 1)
        prompts = prompts[:, -1:]
    else:
        generator = generator_for(model, len(prompts), length, "natural" in request)

    def steps() -> Iterator[list[int]]:
        generator.append_tokens(prompts)
        while not generator.is_done():
            generator.generate_next_token()
            yield [int(generator.get_next_tokens()[0])]

    return time_steps(request, steps())


def accuracy(request: Json) -> Json:
    """Token by token, since the model gives only the last one's logits."""

    def logits_of(ids: list[int]) -> Any:
        generator, rows = generator_for(model_for(request), 1, len(ids) + 1, natural=True), []
        for token in ids:
            generator.append_tokens(np.array([token], np.int32))
            rows.append(generator.get_output("logits")[0, -1])
        return rows

    return divergence(request, logits_of)


if __name__ == "__main__":
    tasks = {"embed": encode, "rerank": encode, "decoder": decoder, "divergence": accuracy}
    serve(lambda: versions("onnxruntime", "onnxruntime-genai"), tasks)
