"""Writes a tiny random checkpoint with `transformers`."""

import json
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from oracle import Json
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, processors
from transformers.pytorch_utils import Conv1D

Tensors = dict[str, torch.Tensor]

# One token for each printable ASCII character, so that a text's length is its number of tokens.
SPECIALS = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"}
TOKENS = [*SPECIALS.values(), "\n", *map(chr, range(32, 127))]
BOS, PAD, EOS = 0, 1, 2


@dataclass(frozen=True)
class Tiny:
    model_class: str
    config: Json
    #: Where the tokenizer puts special tokens around one text, and around a pair.
    framing: tuple[str, str] = ("<s> $A", "<s> $A <s> $B")
    #: config.json holds `config` and no more, in the spelling of transformers 4. Else transformers 5 writes it.
    v4: bool = False
    storage: torch.dtype = torch.bfloat16
    sharded: bool = False
    #: The most tokens in a recorded input.
    longest: int = 100
    embedding_std: float = 0.4
    #: Factors for the weights whose names hold these strings.
    gains: dict[str, float] = field(default_factory=dict)
    #: An output matrix of its own, although the class ties it.
    own_head: bool = False
    #: Checkpoints with the same seed and shapes have the same weights. The default is the folder's name.
    seed: str | None = None
    chat_template: str | None = None
    #: Changes the stored tensors, to imitate older files.
    rewrite: Callable[[Tensors], Tensors] | None = None
    #: Adds files to the finished folder.
    finish: Callable[[Path], None] | None = None


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n")


def write_tokenizer(folder: Path, tiny: Tiny) -> None:
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(TOKENS)}, [], unk_token="<unk>"))
    tokenizer.add_special_tokens(list(SPECIALS.values()))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.post_processor = processors.TemplateProcessing(*tiny.framing, [("<s>", BOS), ("</s>", EOS)])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast", **SPECIALS})
    if tiny.chat_template:
        (folder / "chat_template.jinja").write_text(tiny.chat_template)


def randomise(model: Any, tiny: Tiny) -> None:
    """Weights under which attention scores and logits spread over several units, and no norm or bias is neutral."""
    for name, weight in model.named_parameters():
        module = model.get_submodule(name.rpartition(".")[0])
        noise = torch.randn_like(weight)
        if "Sinusoidal" in type(module).__name__:
            continue
        if weight.dim() == 1 and name.endswith("bias"):
            weight.copy_(noise * 0.1)
        elif weight.dim() == 1:
            # Half of a norm's factors are near -1. Were all near 1, a tied head would only repeat its input token.
            weight.add_(noise * 0.2 - 2 * torch.randint_like(weight, 2))
        elif "relative_attention_bias" in name:
            weight.copy_(noise * 1.5)
        elif isinstance(module, torch.nn.Embedding) or module is model.get_output_embeddings():
            weight.copy_(noise * tiny.embedding_std)
        else:
            weight.copy_(noise * 1.3 / math.sqrt(weight.shape[0 if isinstance(module, Conv1D) else 1]))
        weight.mul_(math.prod(gain for part, gain in tiny.gains.items() if part in name))
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(std=0.3)


def make_ending_likely(model: Any) -> None:
    """Gives the end token the output row of a fairly likely token, so that beams finish at different lengths."""
    rows = model.get_output_embeddings().weight
    inputs = {"input_ids": torch.randint(len(SPECIALS), len(rows), (8, 24))}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"].roll(1, 0)
    chances = model(**inputs).logits.softmax(-1).mean((0, 1))
    donor = int((chances - 0.05).abs().argmin())
    rows[[EOS, donor]] = rows[[donor, EOS]]


def write_checkpoint(folder: Path, tiny: Tiny) -> None:
    folder.mkdir(parents=True)
    model_class = getattr(transformers, tiny.model_class)
    # transformers edits nested settings in place, so it gets a copy.
    model = model_class(model_class.config_class(**json.loads(json.dumps(tiny.config)))).eval()
    if tiny.own_head:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    torch.manual_seed(zlib.crc32((tiny.seed or folder.name).encode()))
    randomise(model, tiny)
    if model.can_generate():
        make_ending_likely(model)
    model.to(tiny.storage).save_pretrained(folder, max_shard_size="14KB" if tiny.sharded else "1GB")

    if tiny.v4:
        header = {"model_type": model.config.model_type, "architectures": [tiny.model_class]}
        dtype = str(tiny.storage).removeprefix("torch.")
        write_json(folder / "config.json", {**header, "torch_dtype": dtype, **tiny.config})
    if tiny.rewrite:
        path = folder / "model.safetensors"
        save_file({name: t.clone() for name, t in tiny.rewrite(load_file(path)).items()}, path, {"format": "pt"})
    write_tokenizer(folder, tiny)
    if tiny.finish:
        tiny.finish(folder)
