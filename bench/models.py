"""The models' files. Those that are made here are kept in ~/.cache/simak-bench, which may be deleted at any time."""

import json
import math
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.worker import built

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "simak-bench"

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
T5 = "google-t5/t5-small"
RANDOM = "random-0.5b"
QWEN_SIZES = {
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "num_hidden_layers": 24,
    "vocab_size": 151936,
}
# Llamas with random weights. The rest of the configuration, and the tokenizer, are SmolLM2's.
RANDOM_SIZES = {RANDOM: QWEN_SIZES, "random-mha": {"num_key_value_heads": 9}, "random-mqa": {"num_key_value_heads": 1}}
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


@cache
def folder_of(model: str) -> Path:
    if model in RANDOM_SIZES:
        return random_llama(model)
    if model in RECURRENT:
        return random_recurrent(model)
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


def to_bf16(values: Any) -> Any:
    return (values.astype(np.float32, copy=False).view(np.uint32) >> 16).astype(np.uint16)


def from_bf16(bits: Any) -> Any:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def random_recurrent(name: str) -> Path:
    folder = CACHE / name
    if (folder / "tokenizer.json").exists():
        return folder
    import tokenizers
    import torch

    from examples.recurrent import models

    sizes: dict[str, Any] = RECURRENT[name]
    config = {"task": "sequence_to_sequence", "bidirectional": True, "decoder_start_token_id": 0, "eos_token_id": 1}
    torch.manual_seed(0)
    models.save(models.build(config | sizes | {"decoder_hidden_size": 2 * sizes["hidden_size"]}), folder)
    words = tokenizers.models.WordLevel({str(number): number for number in range(sizes["vocab_size"])}, unk_token="0")
    tokenizers.Tokenizer(words).save(str(folder / "tokenizer.json"))
    return folder


def random_llama(model: str) -> Path:
    folder = CACHE / model
    if (folder / "config.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    config = config_of(folder_of(SMOL)) | RANDOM_SIZES[model]
    shapes, header, end = llama_shapes(config), {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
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
    (folder / "config.json").write_text(json.dumps(config))  # Last, as the sign that the folder is whole.
    return folder


def as_gguf(folder: Path, weights: str) -> Path:
    """A Llama checkpoint in bfloat16 with a tied head, for llama.cpp. `weights` is "bf16" or "f16"."""
    file = CACHE / f"{folder.name}-{weights}.gguf"
    if file.exists():
        return file
    import gguf
    import safetensors

    CACHE.mkdir(parents=True, exist_ok=True)
    config, partial = config_of(folder), file.with_suffix(".partial")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(partial, "llama")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())["model"]
    tokens = sorted(tokenizer["vocab"], key=tokenizer["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens + [f"[unused{number}]" for number in range(len(tokens), config["vocab_size"])])
    writer.add_token_merges(tokenizer["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in sorted(safetensors.deserialize((folder / "model.safetensors").read_bytes())):
        bits = np.frombuffer(tensor["data"], np.uint16).reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not a head's two halves.
            bits = bits.reshape(count, 2, -1, bits.shape[1]).swapaxes(1, 2).reshape(bits.shape)
        target = names.get_name(name, try_suffixes=(".weight",))
        if bits.ndim == 2 and weights == "bf16":
            writer.add_tensor(target, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(target, from_bf16(bits).astype(np.float16 if bits.ndim == 2 else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return partial.rename(file)
