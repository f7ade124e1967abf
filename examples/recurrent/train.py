"""Trains a recurrent model on tab-separated pairs, and writes a checkpoint that simak runs.

A line is `source TAB target`, `text TAB label` or `numbers TAB numbers`, as --task says. There is no header.
"""

import argparse
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pairs
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils.rnn import pad_sequence

from models import ACTIVATIONS, ATTENTIONS, CELLS, Config, Recurrent, build, save

#: The source's tokens or timesteps, and the target's tokens, label or numbers.
Example: TypeAlias = tuple[list[Any], list[Any]]

IGNORED = -100  # Pads targets: `cross_entropy` skips it.
BATCHES_SORTED_TOGETHER = 100
REPORTS = 20


class Data(NamedTuple):
    examples: list[Example]
    config: Config  # The part that the task and the file decide.
    tokenizer: Tokenizer | None = None


def token_ids(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    return [tokenizer.encode(text).ids for text in texts]


def sequence_data(options: argparse.Namespace) -> Data:
    sources, targets = map(list, zip(*pairs.read_texts(options.pairs), strict=True))
    tokenizer = pairs.make_tokenizer(options.units, sources, targets, options.vocab_size)
    config = {
        "decoder_hidden_size": options.decoder_hidden_size or options.hidden_size * (1 + options.bidirectional),
        "attention_size": options.attention_size,
        "input_feeding": options.input_feeding,
        "decoder_start_token_id": pairs.START,
        "eos_token_id": pairs.END,
    }
    return Data(list(zip(token_ids(tokenizer, sources), token_ids(tokenizer, targets), strict=True)), config, tokenizer)


def classification_data(options: argparse.Namespace) -> Data:
    texts, labels = map(list, zip(*pairs.read_texts(options.pairs), strict=True))
    tokenizer = pairs.make_tokenizer(options.units, texts, [], options.vocab_size)
    ids = {label: index for index, label in enumerate(sorted(set(labels)))}
    if len(ids) < 2:
        raise ValueError(f"every line of {options.pairs} has the label {labels[0]!r}")
    examples = [(tokens, [ids[label]]) for tokens, label in zip(token_ids(tokenizer, texts), labels, strict=True)]
    return Data(examples, {"output_size": len(ids), "id2label": dict(enumerate(ids))}, tokenizer)


def regression_data(options: argparse.Namespace) -> Data:
    width, length = options.input_size, options.sequence_length
    config = {"input_size": width, "sequence_length": length, "output_activation": options.output_activation}

    def parse(source: str, target: str) -> Example:
        values, wanted = pairs.numbers(source), pairs.numbers(target)
        if len(values) % width:
            raise ValueError(f"{len(values)} numbers do not make timesteps of {width}")
        if length and len(values) != length * width:
            raise ValueError(f"it has {len(values) // width} timesteps, and --sequence-length is {length}")
        if len(wanted) != config.setdefault("output_size", len(wanted)):
            raise ValueError(f"it has {len(wanted)} numbers to predict, and the first line {config['output_size']}")
        return [values[start : start + width] for start in range(0, len(values), width)], wanted

    return Data(pairs.read(options.pairs, parse), config)


def batches(examples: list[Example], size: int, generator: random.Random) -> Iterator[list[Example]]:
    """Epoch after epoch. A batch holds examples of similar length, so that little of it is padding."""
    while True:
        shuffled, epoch, span = generator.sample(examples, len(examples)), [], size * BATCHES_SORTED_TOGETHER
        for first in range(0, len(shuffled), span):
            ordered = sorted(shuffled[first : first + span], key=lambda example: tuple(map(len, example)))
            epoch += [ordered[start : start + size] for start in range(0, len(ordered), size)]
        yield from generator.sample(epoch, len(epoch))


def loss_of(model: Recurrent, batch: list[Example]) -> Tensor:
    lengths = torch.tensor([len(source) for source, _ in batch])
    sources = pad_sequence([torch.tensor(source) for source, _ in batch], batch_first=True)
    targets = pad_sequence([torch.tensor(target) for _, target in batch], batch_first=True, padding_value=IGNORED)
    if model.config["task"] == "regression":
        return mse_loss(model(sources, lengths)[0], targets)
    if model.config["task"] == "classification":
        return cross_entropy(model(sources, lengths)[0], targets[:, 0])
    inputs = torch.cat([torch.full_like(targets[:, :1], pairs.START), targets[:, :-1].clamp(min=0)], 1)
    return cross_entropy(model(sources, lengths, inputs)[0].flatten(0, 1), targets.flatten())


def train(model: Recurrent, examples: list[Example], options: argparse.Namespace) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, options.learning_rate, options.steps, pct_start=0.15, anneal_strategy="linear"
    )
    stream, losses, began = batches(examples, options.batch_size, random.Random(options.seed)), [], time.monotonic()
    for step in range(1, options.steps + 1):
        loss = loss_of(model, next(stream))
        if not loss.isfinite():
            raise ValueError(f"the loss is {loss.item()} at step {step}: lower --learning-rate, or scale the numbers")
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if len(losses) * REPORTS >= options.steps or step == options.steps:
            mean, seconds = sum(losses) / len(losses), time.monotonic() - began
            print(f"step {step}/{options.steps}  loss {mean:.4g}  {seconds:.0f} s", file=sys.stderr)
            losses.clear()


def mean_and_spread(rows: Tensor) -> tuple[Tensor, Tensor]:
    spread, mean = torch.std_mean(rows, 0, correction=0)
    return mean, spread.where(spread > 0, 1)


def train_standardised(model: Recurrent, examples: list[Example], options: argparse.Namespace) -> None:
    """Cells learn from numbers of about 1. So this trains on standardised ones, and folds that into the weights."""
    x_mean, x_spread = mean_and_spread(torch.tensor([step for source, _ in examples for step in source]))
    y_mean, y_spread = mean_and_spread(torch.tensor([target for _, target in examples]))
    if options.output_activation != "linear":  # Nothing can be folded in after the activation.
        y_mean, y_spread = torch.zeros_like(y_mean), torch.ones_like(y_spread)
    standardised = [
        (((torch.tensor(x) - x_mean) / x_spread).tolist(), ((torch.tensor(y) - y_mean) / y_spread).tolist())
        for x, y in examples
    ]
    train(model, standardised, options)
    with torch.no_grad():
        for weight, _, bias, _ in model.encoder.all_weights[: 1 + options.bidirectional]:
            weight /= x_spread
            bias -= weight @ x_mean
        model.output.weight *= y_spread[:, None]
        model.output.bias.mul_(y_spread).add_(y_mean)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("pairs", type=Path, help="a UTF-8 file")
    add("folder", type=Path, help="for the checkpoint: new or empty")
    add("--task", choices=ATTENTIONS, default="sequence_to_sequence", help="what a line holds")
    add("--cell", choices=CELLS, default="lstm", help="of the encoder and the decoder")
    kinds = sorted({kind for kinds in ATTENTIONS.values() for kind in kinds})
    add("--attention", choices=kinds, help="if not given: bahdanau, or pooling for a many-to-one task")
    add("--hidden-size", type=positive, default=64, help="of the encoder, in each direction")
    add("--layers", type=positive, default=1, help="of the encoder, and of the decoder")
    add("--bidirectional", action="store_true", help="the encoder also reads backwards")

    add = parser.add_argument_group("text").add_argument
    add("--units", choices=pairs.UNITS, default="words", help="what a token is")
    add("--vocab-size", type=positive, default=20000, help="the most tokens; rarer ones become <unk>")
    add("--embedding-size", type=positive, default=32, help="of a token")

    add = parser.add_argument_group("sequence_to_sequence").add_argument
    add("--decoder-hidden-size", type=positive, help="if not given: the width of the encoder's output")
    add("--attention-size", type=positive, help="for bahdanau and luong_concat; if not given: the decoder's width")
    add("--input-feeding", action="store_true", help="for Luong: the decoder reads its last attentional state")

    add = parser.add_argument_group("regression").add_argument
    add("--input-size", type=positive, default=1, help="the numbers in one timestep")
    add("--sequence-length", type=positive, help="every input has this many timesteps")
    add("--output-activation", choices=ACTIVATIONS, default="linear", help="of the predictions")

    add = parser.add_argument_group("training").add_argument
    add("--steps", type=positive, default=2000, help="one batch each")
    add("--batch-size", type=positive, default=128, help="in pairs")
    add("--learning-rate", type=float, default=0.01, help="the peak of one cycle")
    add("--seed", type=int, default=0, help="of the first weights and the order of the pairs")

    options = parser.parse_args()
    options.attention = options.attention or ATTENTIONS[options.task][1]
    if options.vocab_size <= len(pairs.SPECIALS):
        parser.error(f"--vocab-size must leave room beside the {len(pairs.SPECIALS)} special tokens")
    for task, names in {
        "sequence_to_sequence": ["decoder_hidden_size", "attention_size", "input_feeding"],
        "regression": ["input_size", "sequence_length", "output_activation"],
    }.items():
        for name in names:
            if options.task != task and getattr(options, name) != parser.get_default(name):
                parser.error(f"--{name.replace('_', '-')} needs --task {task}")
    return options


def require_unused(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty: remove it, or name another folder")


def main(options: argparse.Namespace) -> None:
    require_unused(options.folder)
    readers = {
        "sequence_to_sequence": sequence_data,
        "classification": classification_data,
        "regression": regression_data,
    }
    examples, config, tokenizer = readers[options.task](options)
    if tokenizer:
        config = {"vocab_size": tokenizer.get_vocab_size(), "embedding_size": options.embedding_size, **config}
    config = {
        "task": options.task,
        "cell": options.cell,
        "hidden_size": options.hidden_size,
        "num_layers": options.layers,
        "bidirectional": options.bidirectional,
        "attention": options.attention,
        **{key: value for key, value in config.items() if value is not None},
    }
    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)  # Vanishing gradients would otherwise slow the processor.
    model = build(config)
    options.folder.mkdir(parents=True, exist_ok=True)  # If that fails, better now than after the training.
    print(f"{len(examples):,} pairs, {sum(p.numel() for p in model.parameters()):,} parameters", file=sys.stderr)

    (train if tokenizer else train_standardised)(model, examples, options)
    require_unused(options.folder)
    save(model, options.folder)
    if tokenizer:
        tokenizer.save(str(options.folder / "tokenizer.json"))


if __name__ == "__main__":
    try:
        main(parse_options())
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
