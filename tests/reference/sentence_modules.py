"""Turns a tiny encoder's folder into a sentence-transformers model, in the old layout or the current one."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from tiny_checkpoint import write_json

OLD_POOLING_FLAGS = [
    "cls_token",
    "max_tokens",
    "mean_tokens",
    "mean_sqrt_len_tokens",
    "weightedmean_tokens",
    "lasttoken",
]
WIDTH = 24
MAX_SEQ_LENGTH = 60


def old_layout(folder: Path, modes: list[str], dense: bool = False) -> None:
    """As sentence-transformers 2 saved it, which is how most published models are."""
    modules = [("Transformer", ""), ("Pooling", "1_Pooling")]
    flags = {f"pooling_mode_{flag}": flag in modes for flag in OLD_POOLING_FLAGS}
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": WIDTH, **flags})
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": MAX_SEQ_LENGTH, "do_lower_case": dense})
    if dense:
        modules += [("Dense", "2_Dense"), ("Normalize", "3_Normalize")]
        tanh = "torch.nn.modules.activation.Tanh"
        sizes = {"in_features": WIDTH, "out_features": 19}
        write_json(folder / "2_Dense/config.json", {**sizes, "bias": True, "activation_function": tanh})
        weights = {"linear.weight": torch.randn(19, WIDTH) * 0.2, "linear.bias": torch.randn(19) * 0.2}
        save_file(weights, folder / "2_Dense/model.safetensors", {"format": "pt"})
    listed = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(modules)
    ]
    write_json(folder / "modules.json", listed)


def current_layout(folder: Path) -> None:
    """Saved by the installed library: pooling modes out of their usual order, then two Dense modules."""
    from sentence_transformers import SentenceTransformer  # Slow to import, and seldom needed.
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

    modules = [
        Transformer(str(folder), max_seq_length=MAX_SEQ_LENGTH),
        Pooling(WIDTH, pooling_mode=("lasttoken", "mean")),
        Dense(2 * WIDTH, 21, bias=False, activation_function=torch.nn.Identity()),
        Dense(21, 13),
        Normalize(),
    ]
    SentenceTransformer(modules=modules, device="cpu").save(str(folder), create_model_card=False)
