"""llama.cpp through its C interface, so that a step is one call and an argmax."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

from bench.gguf_files import as_gguf
from bench.peers import divergence, loaded, serve, time_steps, versions
from bench.worker import Json

BATCH = 2048  # The default.


class Llama:
    def __init__(self, file: Path, sequences: int, context: int, flash: bool, threads: int) -> None:
        self.model = llama_cpp.llama_model_load_from_file(bytes(file), llama_cpp.llama_model_default_params())
        self.context, self.batch = None, llama_cpp.llama_batch_init(BATCH, 0, 1)
        if not self.model:
            raise RuntimeError(f"cannot load {file.name}")
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.n_seq_max, params.flash_attn_type = context * sequences, sequences, int(flash)
        params.n_threads = params.n_threads_batch = threads
        self.context = llama_cpp.llama_init_from_model(self.model, params)
        self.vocabulary = llama_cpp.llama_model_get_vocab(self.model)
        self.held: list[list[int]] = []  # The prompts that are in its cache.

    def __del__(self) -> None:
        llama_cpp.llama_batch_free(self.batch)
        llama_cpp.llama_free(self.context)
        llama_cpp.llama_model_free(self.model)

    def forget_from(self, position: int) -> None:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.context), -1, position, -1)

    def logits(self, sequences: list[list[int]], position: int, wanted: int = 1) -> Any:
        """Of each sequence's last `wanted` tokens, which must be in the last batch."""
        batch = self.batch
        rows = [(s, i, token) for s, tokens in enumerate(sequences) for i, token in enumerate(tokens)]
        for first in range(0, len(rows), BATCH):
            for row, (sequence, index, token) in enumerate(rows[first : first + BATCH]):
                batch.token[row], batch.pos[row] = token, position + index
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
                batch.logits[row] = index >= len(sequences[sequence]) - wanted
            batch.n_tokens = row + 1
            if status := llama_cpp.llama_decode(self.context, batch):
                raise RuntimeError(f"llama_decode returned {status}")
        shape = (len(sequences) * wanted, llama_cpp.llama_vocab_n_tokens(self.vocabulary))
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self.context), shape)


def llama_for(request: Json) -> Llama:
    prompts, file = request["prompts"], as_gguf(Path(request["model"]), request["weights"])
    sequences = len(prompts) if request["task"] == "decoder" else 1
    return loaded(Llama, file, sequences, request["context"], request["flash attention"], request["threads"])


def greedy(llama: Llama, request: Json) -> Iterator[list[int]]:
    prompts = request["prompts"]
    known = len(prompts[0]) - 1 if request.get("reuse") and prompts == llama.held else 0
    llama.forget_from(known)
    llama.held, inputs = prompts, [prompt[known:] for prompt in prompts]
    for _ in range(request["steps"] + 1):
        chosen = llama.logits(inputs, known).argmax(1).tolist()
        known, inputs = known + len(inputs[0]), [[token] for token in chosen]
        yield chosen[:1]


def speculating(llama: Llama, request: Json) -> Iterator[list[int]]:
    """Checks up to `lookup` tokens at a time, which the binding's own prompt lookup proposes."""
    (text,), lookup = request["prompts"], request.get("lookup", 0)
    propose, end = LlamaPromptLookupDecoding(3, lookup), len(text) + request["steps"] + 1
    known = 0
    draft: list[int] = []
    while len(text) < end:
        llama.forget_from(known)
        chosen = llama.logits([text[known:] + draft], known, len(draft) + 1).argmax(1).tolist()
        right = next((i for i, token in enumerate(draft) if token != chosen[i]), len(draft))
        text = text + chosen[: right + 1]
        yield chosen[: right + 1]
        if llama_cpp.llama_vocab_eos(llama.vocabulary) in chosen[: right + 1]:
            return
        known, draft = len(text) - 1, propose(np.array(text)).tolist()[: end - len(text) - 1] if lookup else []


def decoder(request: Json) -> Json:
    return time_steps(request, (speculating if request.get("natural") else greedy)(llama_for(request), request))


def accuracy(request: Json) -> Json:
    llama = llama_for(request)

    def logits_of(ids: list[int]) -> Any:
        llama.forget_from(0)
        return llama.logits([ids], 0, len(ids))

    return divergence(request, logits_of)


def about() -> str:
    return f"{versions('llama-cpp-python')}: `{llama_cpp.llama_print_system_info().decode().strip(' |')}`"


if __name__ == "__main__":
    silent = llama_cpp.llama_log_callback(lambda level, text, data: None)
    llama_cpp.llama_log_set(silent, None)
    llama_cpp.llama_backend_init()
    serve(about, {"decoder": decoder, "divergence": accuracy})
