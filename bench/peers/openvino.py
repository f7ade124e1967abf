"""OpenVINO for encoders, and OpenVINO GenAI for decoders. optimum.py has its encoder-decoders."""

import queue
import time
from typing import Any

import numpy as np
import openvino
import openvino_genai as genai

from bench.conversions import converted
from bench.peers import decoded, divergence, loaded, serve, versions
from bench.peers.encoders import Encoder, streams_for, time_encoder
from bench.worker import Json

MODEL = "openvino_model.xml"
STEP_TOKENS = 512


def folder_for(request: Json) -> str:
    return str(converted(request["model"], "openvino", request["weights"]))


def compiled(folder: str, threads: int, streams: int) -> Any:
    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams}
    return openvino.Core().compile_model(f"{folder}/{MODEL}", "CPU", settings)


def load_encoder(folder: str, threads: int, streams: int) -> Encoder:
    model = compiled(folder, threads, streams)
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(streams):
        idle.put(model.create_infer_request())

    def run(arrays: dict[str, Any]) -> Any:
        stream = idle.get()
        output = stream.infer(arrays, share_inputs=True)[0]
        idle.put(stream)
        return output

    return run


def encode(request: Json) -> Json:
    return time_encoder(request, loaded(load_encoder, folder_for(request), request["threads"], streams_for(request)))


def scheduler(reuse: bool) -> Any:
    config = genai.SchedulerConfig()
    config.enable_prefix_caching, config.max_num_batched_tokens = reuse, STEP_TOKENS
    return config


def load_pipeline(folder: str, threads: int, attention: str, reuse: bool, cold: bool) -> Any:
    settings = {
        "plain": {"ATTENTION_BACKEND": "SDPA"},
        "paged": {"scheduler_config": scheduler(reuse)},
        "paged, with prompt lookup": {"scheduler_config": scheduler(reuse), "prompt_lookup": True},
    }[attention] | ({"CACHE_DIR": f"{folder}/compiled"} if cold else {})
    return genai.LLMPipeline(folder, "CPU", INFERENCE_NUM_THREADS=threads, **settings)


def greedy(tokens: int, natural: bool = False) -> Any:
    return genai.GenerationConfig(max_new_tokens=tokens, ignore_eos=not natural, apply_chat_template=False)


def decoder(request: Json) -> Json:
    options = (request["threads"], request["attention"], "reuse" in request, "cold" in request)
    pipeline = loaded(load_pipeline, folder_for(request), *options)
    ids, config = np.array(request["prompts"]), greedy(request["steps"] + 1, "natural" in request)
    if "lookup" in request["attention"]:
        config.num_assistant_tokens, config.max_ngram_size = 3, 3
    result = pipeline.generate(genai.TokenizedInputs(openvino.Tensor(ids), openvino.Tensor(np.ones_like(ids))), config)
    whole, first = result.perf_metrics.get_generate_duration().mean, result.perf_metrics.get_ttft().mean
    return decoded(request, (whole - first if request["steps"] else whole) / 1e3, result.tokens[0])


def load_batcher(folder: str, threads: int) -> Any:
    return genai.ContinuousBatchingPipeline(folder, scheduler(False), "CPU", {"INFERENCE_NUM_THREADS": threads})


def clients(request: Json) -> Json:
    """With no HTTP: OpenVINO's server, which runs this pipeline, is not on PyPI."""
    pipeline = loaded(load_batcher, folder_for(request), request["threads"])
    waiting = list(enumerate(zip(request["prompts"], request["lengths"], strict=True)))
    running: dict[int, Any] = {}
    sent, waits, tokens = {}, [], 0
    start = time.perf_counter()
    while waiting or running:
        while waiting and len(running) < request["clients"]:
            number, (prompt, length) = waiting.pop(0)
            sent[number] = time.perf_counter()
            running[number] = pipeline.add_request(number, openvino.Tensor(np.array([prompt])), greedy(length))
        pipeline.step()
        for number, handle in list(running.items()):
            while handle.can_read():
                new = sum(len(output.generated_ids) for output in handle.read().values())
                if new and number in sent:
                    waits.append(time.perf_counter() - sent.pop(number))
                tokens += new
            if handle.get_status() != genai.GenerationStatus.RUNNING:
                del running[number]
    return {"seconds": time.perf_counter() - start, "waits": waits, "amount": tokens, "sample": tokens}


def accuracy(request: Json) -> Json:
    stream = loaded(compiled, folder_for(request), request["threads"], 1).create_infer_request()

    def logits_of(ids: list[int]) -> Any:
        stream.reset_state()
        inputs = {"input_ids": ids, "attention_mask": [1] * len(ids), "position_ids": range(len(ids))}
        arrays = {name: np.array([values]) for name, values in inputs.items()}
        return stream.infer(arrays | {"beam_idx": np.zeros(1, np.int32)})[0][0]

    return divergence(request, logits_of)


if __name__ == "__main__":
    tasks = {"embed": encode, "rerank": encode, "decoder": decoder, "clients": clients, "divergence": accuracy}
    serve(lambda: versions("openvino", "openvino-genai", "nncf"), tasks)
