"""The models' files, and the arithmetic that they take."""

import json
import math
import shutil
import subprocess
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.machine import CACHE, built, made
from bench.worker import WorkerError

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
T5 = "google-t5/t5-small"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
FLAN = "google/flan-t5-base"
BART = "facebook/bart-large-cnn"
DECODERS = {"135m": SMOL, "0.5b": "random-0.5b", "1b": "random-1b", "8b": "random-8b"}
SIZE_NAMES = "hidden_size intermediate_size num_attention_heads num_key_value_heads num_hidden_layers vocab_size"
# Llamas with random weights, in the sizes of Qwen2.5-0.5B, Llama 3.2 1B and Llama 3.1 8B, and of SmolLM2 with other
# numbers of KV heads. The rest of the configuration, with the tied head, and the tokenizer are SmolLM2's.
RANDOM_SIZES = {
    "random-0.5b": (896, 4864, 14, 2, 24, 151936),
    "random-1b": (2048, 8192, 32, 8, 16, 128256),
    "random-8b": (4096, 14336, 32, 8, 32, 128256),
    "random-mha": (576, 1536, 9, 9, 30, 49152),
    "random-mqa": (576, 1536, 9, 1, 30, 49152),
}
# Recurrent encoder-decoders with random weights. The first has the shape of the example that pronounces words.
RECURRENT = {
    "random-lstm": {"cell": "lstm", "attention": "bahdanau", "hidden_size": 64, "embedding_size": 32, "vocab_size": 69},
    "random-gru": {
        "cell": "gru",
        "attention": "luong_general",
        "input_feeding": True,
        "hidden_size": 256,
        "embedding_size": 256,
        "vocab_size": 8000,
    },
}


def short_name(model: str) -> str:
    return f"{model[7:].upper()} shape" if model in RANDOM_SIZES else model.split("/")[-1].removesuffix("-Instruct")


@cache
def folder_of(model: str) -> Path:
    if model in RANDOM_SIZES or model in RECURRENT:
        return made(model, partial(random_recurrent if model in RECURRENT else random_llama, model))
    from huggingface_hub import try_to_load_from_cache

    file = try_to_load_from_cache(model, "model.safetensors")
    if not isinstance(file, str):
        subprocess.run([built("simak"), "pull", model], check=True, stdout=subprocess.DEVNULL)
        file = try_to_load_from_cache(model, "config.json")
    return Path(file).parent


def config_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_text())


def llama_shapes(config: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    kv = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (kv, width),
        "self_attn.v_proj": (kv, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes = {"embed_tokens": (config["vocab_size"], width), "norm": (width,)}
    shapes |= {f"layers.{i}.{name}": size for i in range(config["num_hidden_layers"]) for name, size in layer.items()}
    return {f"model.{name}.weight": shape for name, shape in shapes.items()}


def decoder_operations(model: str, sequences: int, known: int, new: int, logits: int) -> float:
    """For `new` tokens of each sequence after `known` ones, and the head for `logits` of them."""
    config = config_of(folder_of(model))
    head, *layers = (math.prod(shape) for shape in llama_shapes(config).values())
    attention = 2 * config["num_hidden_layers"] * config["hidden_size"] * (known + new / 2)
    return 2 * sequences * (new * (sum(layers) + attention) + logits * head)


def encoder_operations(model: str, lengths: list[int]) -> float:
    config = config_of(folder_of(model))
    width = config["hidden_size"]
    per_token = (4 * width + 2 * config["intermediate_size"] + 2 * length for length in lengths)
    return 2 * config["num_hidden_layers"] * width * sum(map(math.prod, zip(lengths, per_token, strict=True)))


def to_bf16(values: Any) -> Any:
    return (values.astype(np.float32, copy=False).view(np.uint32) >> 16).astype(np.uint16)


def from_bf16(bits: Any) -> Any:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def random_recurrent(name: str, folder: Path) -> None:
    import tokenizers
    import torch

    from examples.recurrent import models

    sizes: dict[str, Any] = RECURRENT[name]
    config = {"task": "sequence_to_sequence", "bidirectional": True, "decoder_start_token_id": 0, "eos_token_id": 1}
    torch.manual_seed(0)
    models.save(models.build(config | sizes | {"decoder_hidden_size": 2 * sizes["hidden_size"]}), folder)
    words = tokenizers.models.WordLevel({str(number): number for number in range(sizes["vocab_size"])}, unk_token="0")
    tokenizers.Tokenizer(words).save(str(folder / "tokenizer.json"))


def random_llama(model: str, folder: Path) -> None:
    folder.mkdir()
    config = config_of(folder_of(SMOL)) | dict(zip(SIZE_NAMES.split(), RANDOM_SIZES[model], strict=True))
    shapes, header, end = llama_shapes(config), {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    if shutil.disk_usage(folder).free < 1.75 * end:  # With room for simak's 4-bit weights and llama.cpp's.
        raise WorkerError(f"{model} needs {1.75 * end / 1e9:.0f} GB free in {CACHE}")
    text = json.dumps(header | {"__metadata__": {"format": "pt"}}).encode()
    text += b" " * (-len(text) % 64)
    random = np.random.default_rng(0)
    pool = to_bf16(random.normal(0, 0.02, 5_000_011))  # A prime, so that no two rows are alike.
    # The `safetensors` library cannot write bfloat16 from NumPy.
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shape in shapes.values():
            values = np.roll(pool, random.integers(pool.size)) if len(shape) == 2 else to_bf16(np.ones(1))
            file.write(np.resize(values, shape))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(folder_of(SMOL) / name, folder / name)
    (folder / "config.json").write_text(json.dumps(config))
