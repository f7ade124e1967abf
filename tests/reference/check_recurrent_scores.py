"""Compares the attention of examples/recurrent with that of OpenNMT-py and JoeyNMT, on the same weights.

pip install --no-deps --target PEERS OpenNMT-py==3.5.1 joeynmt==2.3.0
PYTHONPATH=PEERS python tests/reference/check_recurrent_scores.py
"""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import torch
from recurrent_oracle import models

TOLERANCE = 1e-5
LENGTHS = torch.tensor([11, 1, 4, 7])
#: Pairs of our tensor and theirs, by what they hold.
Compared = dict[str, tuple[torch.Tensor, torch.Tensor]]


def attend(ours: Any, encoder_size: int, decoder_size: int) -> tuple[torch.Tensor, ...]:
    """Random decoder states and encoder states, and our context and weights for them."""
    for weight in ours.parameters():
        weight.normal_(std=1.5 / weight.shape[1] ** 0.5)
    state, values = torch.randn(len(LENGTHS), decoder_size), torch.randn(len(LENGTHS), max(LENGTHS), encoder_size)
    return state, values, *ours(state, models.Memory(values, ours.keys(values), models.padding_of(values, LENGTHS)))


def additive_weights(ours: Any) -> tuple[torch.Tensor, ...]:
    """The matrices on the query and on the key, and v."""
    if isinstance(ours, models.Bahdanau):
        return ours.query.weight, ours.key.weight, ours.score.weight
    return *ours.joint.weight.tensor_split([ours.decoder_size], 1), ours.score.weight


def module(kind: str, *sizes: int) -> Any:
    return models.Bahdanau(*sizes) if kind == "bahdanau" else models.Luong(kind, *sizes)


def against_opennmt() -> Iterator[tuple[str, Compared]]:
    # These packages' __init__.py import the whole toolkit. Left unrun, they need nothing but PyTorch.
    for package in ("onmt", "onmt.modules", "onmt.utils"):
        sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    attention = importlib.import_module("onmt.modules.global_attention").GlobalAttention

    width = 17  # OpenNMT-py has one width for everything.
    for kind, name in {
        "luong_dot": "dot",
        "luong_general": "general",
        "luong_concat": "mlp",
        "bahdanau": "mlp",
    }.items():
        ours, theirs = module(kind, width, width, width), attention(width, attn_type=name)
        state, values, context, weights = attend(ours, width, width)
        if name == "mlp":
            layers = theirs.linear_query, theirs.linear_context, theirs.v
            for layer, weight in zip(layers, additive_weights(ours), strict=True):
                layer.weight.copy_(weight)
            theirs.linear_query.bias.zero_()
            # It returns only a linear map of [context; state]: this one gives the context.
            theirs.linear_out.weight.copy_(torch.eye(width, 2 * width))
            theirs.linear_out.bias.zero_()
            label, output = "context", context
        else:
            if name == "general":
                theirs.linear_in.weight.copy_(ours.key.weight.T)  # It projects the query, not the keys.
            theirs.linear_out.weight.copy_(ours.combine.weight)
            label, output = "attentional state", ours.combine(torch.cat([context, state], -1)).tanh()
        their_output, their_weights = theirs(state, values, LENGTHS)
        yield kind, {"weights": (weights, their_weights), label: (output, their_output)}


def against_joeynmt() -> Iterator[tuple[str, Compared]]:
    from joeynmt.attention import BahdanauAttention, LuongAttention

    encoder_size, decoder_size, size = 33, 17, 5
    for kind in ("bahdanau", "luong_concat", "luong_general"):
        ours = module(kind, encoder_size, decoder_size, size)
        state, values, context, weights = attend(ours, encoder_size, decoder_size)
        if kind == "luong_general":
            theirs = LuongAttention(decoder_size, encoder_size)
            theirs.key_layer.weight.copy_(ours.key.weight)
        else:
            theirs = BahdanauAttention(size, encoder_size, decoder_size)
            layers = theirs.query_layer, theirs.key_layer, theirs.energy_layer
            for layer, weight in zip(layers, additive_weights(ours), strict=True):
                layer.weight.copy_(weight)
        theirs.compute_proj_keys(values)
        their_context, their_weights = theirs(state[:, None], ~models.padding_of(values, LENGTHS)[:, None], values)
        yield kind, {"weights": (weights, their_weights[:, 0]), "context": (context, their_context[:, 0])}


if __name__ == "__main__":
    torch.manual_seed(0)
    for package, cases in {"OpenNMT-py": against_opennmt(), "joeynmt": against_joeynmt()}.items():
        for kind, compared in cases:
            for label, (ours, theirs) in compared.items():
                print(f"{package} {version(package)}, {kind}, {label}: {(ours - theirs).abs().max():.1e}")
                torch.testing.assert_close(ours, theirs, rtol=0, atol=TOLERANCE)
