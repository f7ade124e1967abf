"""llama.cpp through its C interface. Batches are filled beforehand, so a step is one call and an argmax."""

import time
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

from bench.models import as_gguf
from bench.worker import Json, serve

models: dict[Path, Any] = {}
contexts: dict[tuple[object, ...], Any] = {}
SEQUENCE_TOKENS = 768


def model_for(request: Json) -> Any:
    file = as_gguf(Path(request["model"]), request["weights"])
    if file not in models:
        model = llama_cpp.llama_model_load_from_file(bytes(file), llama_cpp.llama_model_default_params())
        if not model:
            raise RuntimeError(f"cannot load {file.name}")
        models[file] = model
    return models[file]


def context_for(model: Any, request: Json) -> Any:
    sequences = len(request["prompts"])
    key = (model, sequences, request["flash attention"])
    if key not in contexts:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = SEQUENCE_TOKENS * sequences
        params.n_seq_max = sequences
        params.n_threads = params.n_threads_batch = request["threads"]
        params.flash_attn_type = int(request["flash attention"] == "on")
        contexts[key] = llama_cpp.llama_init_from_model(model, params)
    return contexts[key]


def batch_of(sequences: list[list[int]], first_position: int) -> Any:
    """Only each sequence's last token gets logits."""
    rows = [(s, i, token) for s, tokens in enumerate(sequences) for i, token in enumerate(tokens)]
    batch = llama_cpp.llama_batch_init(len(rows), 0, 1)
    batch.n_tokens = len(rows)
    for row, (sequence, index, token) in enumerate(rows):
        batch.token[row], batch.pos[row] = token, first_position + index
        batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
        batch.logits[row] = index == len(sequences[sequence]) - 1
    return batch


def time_decoder(request: Json) -> Json:
    prompts, model = request["prompts"], model_for(request)
    context = context_for(model, request)
    shape = (len(prompts), llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model)))
    prefill = batch_of(prompts, 0)
    steps = [batch_of([[0]] * len(prompts), len(prompts[0]) + step) for step in range(request["steps"])]
    inputs = [np.ctypeslib.as_array(batch.token, (len(prompts),)) for batch in steps]
    llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)

    def greedy(batch: Any) -> Any:
        if status := llama_cpp.llama_decode(context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), shape).argmax(1)

    start = time.perf_counter()
    chosen = [greedy(prefill)]
    if steps:
        start = time.perf_counter()
    for batch, tokens in zip(steps, inputs, strict=True):
        tokens[:] = chosen[-1]
        chosen.append(greedy(batch))
    seconds = time.perf_counter() - start
    for batch in (prefill, *steps):
        llama_cpp.llama_batch_free(batch)
    return {"seconds": seconds, "sample": [int(tokens[0]) for tokens in chosen]}


def reply_to(request: Json) -> Json:
    if request["task"] == "about":
        features = llama_cpp.llama_print_system_info().decode().strip(" |")
        return {"about": f"llama.cpp of llama-cpp-python {llama_cpp.__version__}: `{features}`"}
    if request["task"] == "unload":
        while contexts:
            llama_cpp.llama_free(contexts.popitem()[1])
        while models:
            llama_cpp.llama_model_free(models.popitem()[1])
        return {}
    return time_decoder(request)


if __name__ == "__main__":
    silent = llama_cpp.llama_log_callback(lambda level, text, data: None)
    llama_cpp.llama_log_set(silent, None)
    llama_cpp.llama_backend_init()
    serve(reply_to)
