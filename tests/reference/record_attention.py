"""Records the eager attention of `transformers`, and its counts of parameters, in tests/fixtures/attention.

python tests/reference/record_attention.py
"""

import json
from pathlib import Path
from typing import Any

import torch
from oracle import Json, Line, Oracle
from record_real import download
from record_tiny import MODELS, random_ids
from safetensors.torch import load_file, save_file

FIXTURES = MODELS.parent / "attention"
#: Between them they have every mask, bias, cap and way of sharing heads.
TINY = ["bart", "bert", "gemma2", "gpt_bigcode", "llama", "modernbert", "mpnet", "qwen3", "t5"]
ANIMAL = "the animal did not cross the street because it was tired"
PUBLISHED = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("Why is the sky blue?", [0, 29]),
    "sentence-transformers/all-MiniLM-L6-v2": (ANIMAL, [0, 5]),
    "google-t5/t5-small": ("translate English to German: The cat sleeps.", [0, 5]),
}
NOT_PARAMETERS = ("final_logits_bias", "EncDecAttention.relative_attention_bias.weight")
GENERATION = {"max_new_tokens": 6, "num_beams": 3, "do_sample": False}


def eager_maps(oracle: Oracle, prompt: list[int], generated: list[int]) -> dict[str, Any]:
    """Each kind as [layer, head, query, key]."""
    if not oracle.has_encoder:
        output = oracle.model(torch.tensor([prompt + generated]), output_attentions=True)
        return {"decoder" if oracle.model.can_generate() else "encoder": torch.cat(output.attentions)}
    start = oracle.model.generation_config.decoder_start_token_id
    target = torch.tensor([[start, *generated]])
    output = oracle.model(input_ids=torch.tensor([prompt]), decoder_input_ids=target, output_attentions=True)
    return {kind: torch.cat(output[f"{kind}_attentions"]) for kind in ("encoder", "decoder", "cross")}


def record(name: str, folder: Path, line: Line, layers: list[int], heads: list[int], arrays: dict[str, Any]) -> Json:
    oracle = Oracle(folder)
    generates = oracle.model.can_generate()
    result = oracle.generate(line, GENERATION) if generates else {"prompt_ids": oracle.ids(line), "token_ids": []}
    for kind, weights in eager_maps(oracle, result["prompt_ids"], result["token_ids"]).items():
        arrays[f"{name} {kind}"] = weights[[layer for layer in layers if layer < len(weights)]][:, heads].contiguous()
    return {
        "line": line,
        "layers": layers,
        "heads": heads,
        "options": GENERATION if generates else {},
        "prompt": oracle.tokenizer.convert_ids_to_tokens(result["prompt_ids"]),
        "generated": oracle.tokenizer.convert_ids_to_tokens(result["token_ids"]),
    }


def size_of(tensors: list[Any]) -> int:
    return sum(tensor.numel() for tensor in tensors)


def count_parameters(folder: Path) -> Json:
    """What the checkpoint stores: `transformers` counts Marian's sinusoids too, and leaves out the `NOT_PARAMETERS`."""
    model = Oracle(folder).model
    stored = {name: value for file in folder.glob("model*.safetensors") for name, value in load_file(file).items()}
    fixed = [module.weight for module in model.modules() if type(module).__name__.startswith("MarianSinusoidal")]
    others = [value for name, value in stored.items() if name.endswith(NOT_PARAMETERS)]
    text_model = getattr(model.base_model, "language_model", model)
    norms = [
        value for module in text_model.modules() if "Norm" in type(module).__name__ for value in module.parameters()
    ]
    return {"parameters": model.num_parameters() - size_of(fixed) + size_of(others), "norms": size_of(norms)}


if __name__ == "__main__":
    arrays: dict[str, Any] = {}
    cases = {name: record(name, MODELS / name, {"token_ids": random_ids(35)}, [0, 1], [1], arrays) for name in TINY}
    for name, (text, layers) in PUBLISHED.items():
        cases[name] = record(name, download(name), {"text": text}, layers, [0, 7], arrays)
    counts = {folder.name: count_parameters(folder) for folder in sorted(MODELS.iterdir())}
    counts |= {name: count_parameters(download(name)) for name in PUBLISHED}
    FIXTURES.mkdir(exist_ok=True)
    save_file(arrays, FIXTURES / "maps.safetensors")
    (FIXTURES / "cases.json").write_text(json.dumps(cases, ensure_ascii=False) + "\n", encoding="utf-8")
    (FIXTURES / "parameters.json").write_text(json.dumps(counts) + "\n")
