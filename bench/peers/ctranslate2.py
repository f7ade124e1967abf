"""CTranslate2, for all three families."""

import json
import time
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import safetensors

from bench.conversions import converted, vocabulary_of
from bench.peers import decoded, divergence, loaded, serve, timed, versions
from bench.peers.encoders import batch_size, streams_for, time_encoder, tokenizer_for
from bench.worker import Json


def load(kind: Any, folder: Path, weights: str, threads: int, streams: int) -> tuple[Any, list[str]]:
    model = kind(str(folder), compute_type=weights, inter_threads=streams, intra_threads=threads // streams)
    return model, vocabulary_of(folder)


def model_for(kind: Any, request: Json, streams: int = 1) -> tuple[Any, list[str]]:
    folder = converted(request["model"], "ctranslate2", request["weights"])
    return loaded(load, kind, folder, request["weights"], request["threads"], streams)


def encode(request: Json) -> Json:
    model, _ = model_for(ctranslate2.Encoder, request, streams_for(request))
    with safetensors.safe_open(f"{request['model']}/model.safetensors", "np") as file:
        head = [file.get_tensor(f"classifier.{part}") for part in ("weight", "bias") if request["task"] == "rerank"]

    def run(arrays: dict[str, Any]) -> Any:
        lengths = arrays["attention_mask"].sum(1)
        ids, types = (
            [row[:length] for row, length in zip(arrays[name].tolist(), lengths, strict=True)]
            for name in ("input_ids", "token_type_ids")
        )
        output = model.forward_batch(ids, token_type_ids=types)
        return np.array(output.pooler_output) @ head[0].T + head[1] if head else np.array(output.last_hidden_state)

    return time_encoder(request, run)


def decoder(request: Json) -> Json:
    model, names = model_for(ctranslate2.Generator, request)
    prompts, tokens = [[names[token] for token in prompt] for prompt in request["prompts"]], request["steps"] + 1
    options: Json = {"max_length": tokens, "min_length": 0 if "natural" in request else tokens}
    if "reuse" in request:
        options["static_prompt"], prompts = prompts[0][:-1], [prompts[0][-1:]]
    times = [time.perf_counter()]
    options |= {"include_prompt_in_result": False, "callback": lambda _: times.append(time.perf_counter())}
    results = model.generate_batch(prompts, **options)
    return decoded(request, times[-1] - times[len(prompts) if request["steps"] else 0], results[0].sequences_ids[0])


def accuracy(request: Json) -> Json:
    model, _ = model_for(ctranslate2.Generator, request)
    return divergence(request, lambda ids: np.array(model.forward_batch([ids]))[0])


def generate(request: Json) -> Json:
    model, _ = model_for(ctranslate2.Translator, request, streams_for(request))
    tokenizer, texts = tokenizer_for(request["model"], 1024), request["texts"]
    defaults = json.loads(Path(request["model"], "generation_config.json").read_text())
    options = {
        "beam_size": request["beams"],
        "max_batch_size": batch_size(request),
        "max_decoding_length": request["max_tokens"],
        "min_decoding_length": min(defaults.get("min_length", 1), request["max_tokens"]),
        "no_repeat_ngram_size": defaults.get("no_repeat_ngram_size", 0),
        "length_penalty": defaults.get("length_penalty", 1),
        "return_end_token": True,
    }

    def call() -> Json:
        # It sorts the sources by length, and runs the batches on its streams.
        results = model.translate_batch([source.tokens for source in tokenizer.encode_batch(texts)], **options)
        ids = [list(map(tokenizer.token_to_id, result.hypotheses[0])) for result in results]
        outputs = tokenizer.decode_batch(ids)
        return {"amount": sum(map(len, ids)), "sample": outputs[0], "outputs": outputs}

    return timed(call)


if __name__ == "__main__":
    tasks = {"embed": encode, "rerank": encode, "decoder": decoder, "divergence": accuracy, "generate": generate}
    serve(lambda: versions("ctranslate2"), tasks)
