"""Checkpoints as llama.cpp reads them: Llama in bfloat16 and GPT-2 in float32, each with a tied head."""

import ctypes
import json
import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors

from bench.machine import made
from bench.models import RANDOM_SIZES, config_of, from_bf16, llama_shapes

Type = gguf.GGMLQuantizationType
Tensors = Iterator[tuple[str, Any]]


def describe_llama(config: dict[str, Any], writer: Any) -> Any:
    writer.add_tokenizer_pre("smollm")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    return gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])


def llama_tensors(folder: Path, writer: Any) -> Tensors:
    config = config_of(folder)
    names = describe_llama(config, writer)
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in sorted(safetensors.deserialize((folder / "model.safetensors").read_bytes())):
        bits = np.frombuffer(tensor["data"], np.uint16).reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not a head's two halves.
            bits = bits.reshape(count, 2, -1, bits.shape[1]).swapaxes(1, 2).reshape(bits.shape)
        yield names.get_name(name, try_suffixes=(".weight",)), from_bf16(bits)


def gpt2_tensors(folder: Path, writer: Any) -> Tensors:
    config = config_of(folder)
    writer.add_tokenizer_pre("gpt-2")
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_block_count(config["n_layer"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, tensor in sorted(safetensors.deserialize((folder / "model.safetensors").read_bytes())):
        if not name.endswith((".attn.bias", ".attn.masked_bias")):
            values = np.frombuffer(tensor["data"], np.float32).reshape(tensor["shape"])
            target = names.get_name(name.removeprefix("transformer."), try_suffixes=(".weight", ".bias"))
            yield target, np.ascontiguousarray(values.T) if ".c_" in name else values


def writer_for(folder: Path, file: Path) -> Any:
    config = config_of(folder)
    writer = gguf.GGUFWriter(file, config["model_type"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text())["model"]
    tokens = sorted(tokenizer["vocab"], key=tokenizer["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens + [f"[unused{number}]" for number in range(len(tokens), config["vocab_size"])])
    writer.add_token_merges(tokenizer["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_vocab_size(config["vocab_size"])
    return writer


def convert(folder: Path, weights: str, file: Path) -> None:
    writer = writer_for(folder, file)
    for name, values in {"llama": llama_tensors, "gpt2": gpt2_tensors}[config_of(folder)["model_type"]](folder, writer):
        # As in llama.cpp's own converter.
        kind = Type["F32" if values.ndim == 1 or "position" in name else weights.upper()]
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantise(folder: Path, weights: str, file: Path) -> None:
    import llama_cpp

    source = as_gguf(folder, "bf16" if config_of(folder)["model_type"] == "llama" else "f32")
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{weights}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(file), ctypes.byref(params)):
        raise RuntimeError(f"llama.cpp cannot quantise {source.name} to {weights}")


def type_in(weights: str, name: str, shape: tuple[int, ...], layers: int) -> Any:
    """What llama.cpp's quantiser makes of a tensor."""
    if len(shape) == 1:
        return Type.F32
    kind = Type[weights.removesuffix("_M").upper()]
    if weights.startswith("Q4") and name.startswith("token_embd"):
        kind = Type.Q6_K
    if weights == "Q4_K_M" and (match := re.match(r"blk\.(\d+)\.(attn_v|ffn_down)", name)):
        layer = int(match[1]) - layers // 8
        if layer < 0 or int(match[1]) >= 7 * layers // 8 or layer % 3 == 2:
            kind = Type.Q6_K
    return {Type.Q4_K: Type.Q5_0, Type.Q6_K: Type.Q8_0}.get(kind, kind) if shape[1] % 256 else kind


@cache
def random_blocks(kind: Any) -> Any:
    import llama_cpp

    values = np.random.default_rng(0).normal(0, 0.02, 4099 * 256).astype(np.float32)
    blocks = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    # The `gguf` package cannot make the K types. ggml can, and llama.cpp's library leads to it.
    source, target = (ctypes.c_void_p(array.ctypes.data) for array in (values, blocks))
    llama_cpp.llama_cpp._lib.ggml_quantize_chunk(
        int(kind), source, target, *map(ctypes.c_int64, (0, 1, values.size)), None
    )
    return blocks


def invent(folder: Path, weights: str, file: Path) -> None:
    """For random weights: a few valid blocks are repeated, which takes seconds where quantising takes minutes."""
    config, writer = config_of(folder), writer_for(folder, file)
    names, tensors = describe_llama(config, writer), []
    for source, shape in llama_shapes(config).items():
        name = names.get_name(source, try_suffixes=(".weight",))
        kind = type_in(weights, name, shape, config["num_hidden_layers"])
        stored = gguf.quant_shape_to_byte_shape(shape, kind)
        writer.add_tensor_info(name, stored, np.uint8, math.prod(stored), kind)
        tensors.append((kind, stored))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for kind, stored in tensors:
        blocks = np.ones(1024, np.float32).view(np.uint8) if kind == Type.F32 else random_blocks(kind)
        writer.write_tensor_data(np.resize(blocks, stored))
    writer.close()


def as_gguf(folder: Path, weights: str) -> Path:
    """`weights` is f32, f16, bf16, Q8_0, Q4_K_M or Q4_0."""
    make = invent if folder.name in RANDOM_SIZES else quantise if weights.startswith("Q") else convert
    return made(f"{folder.name}-{weights}.gguf", lambda file: make(folder, weights, file))


def tensor_bytes(file: Path) -> int:
    """The file's size, less its tokenizer."""
    return sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(file).tensors)
