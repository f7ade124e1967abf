"""Makes the tiny checkpoints in tests/fixtures/recurrent and records their references.

python tests/reference/record_recurrent.py [NAME_PATTERN...]
"""

import random
import shutil
import sys
import zlib
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from oracle import Json, Line
from recording import Recording
from recurrent_catalog import CATALOG, TinyRecurrent
from recurrent_oracle import RecurrentOracle, models, pairs
from safetensors.torch import save_file

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/recurrent"
#: What the tokenizers are made from.
SOURCE, TARGET = "a red kite and a tern", "R EH D K AY T"
MAX_TOKENS = 12
#: How far float32 may be from float64. A recurrence that magnifies rounding would leave the tests no room.
ROUNDING = 1e-5
#: The norm of a matrix's rows, by the first of these strings that its name holds.
GAINS = {"weight_hh": 0.8, "attention.score": 3.0, "attention.key": 2.5, "output": 3.0, "": 1.5}
#: Gates shrink a state. Under the usual gains, an LSTM's output would hardly depend on its input.
LSTM_GAINS = {"weight_ih": 3.0, "weight_hh": 2.0, "output": 5.0}


class RecurrentRecording(Recording):
    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        self.oracle, self.bf16 = RecurrentOracle(folder, dtype), RecurrentOracle(folder, torch.bfloat16)
        self.sections = {"recorded_with": {name: version(name) for name in ("transformers", "torch")}}
        self.arrays = {}

    def maps(self, name: str, lines: list[Line], options: Json | None = None) -> None:
        """The attention weights of all lines, end to end. `options` of `generate` make the targets."""
        if self.oracle.network.kind == "none":
            return
        written = (
            {"target_ids": self.oracle.generate(line, options)["token_ids"]} if options else {} for line in lines
        )
        maps = [self.oracle.attention(line | target) for line, target in zip(lines, written, strict=True)]
        self.arrays[f"maps.{name}"] = np.concatenate([weights.ravel() for weights in maps])
        case = {"inputs": lines, "options": options or {}, "shapes": [weights.shape for weights in maps]}
        self.sections.setdefault("maps", {})[name] = case

    def outputs(self, section: str, lines: list[Line]) -> None:
        self.arrays[section] = self.oracle.outputs(lines)
        self.sections[section] = {"inputs": lines}


def write_checkpoint(folder: Path, tiny: TinyRecurrent) -> None:
    config = dict(tiny.config)
    if config["task"] != "regression":
        tokenizer = pairs.make_tokenizer(tiny.units, [SOURCE], [TARGET], 100)
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        config["vocab_size"] = tokenizer.get_vocab_size()
    if config["task"] == "sequence_to_sequence":
        config |= {"decoder_start_token_id": pairs.START, "eos_token_id": pairs.END}
    model = models.build(config)
    models.save(model, folder)

    tensors = {}
    gains = [*tiny.gains.items(), *(LSTM_GAINS.items() if config["cell"] == "lstm" else ()), *GAINS.items()]
    for name, weight in model.state_dict().items():
        if "embedding" in name or name == "attention.bias":
            spread = 1.0
        elif weight.dim() == 1:
            spread = 0.3
        else:
            spread = next(gain for part, gain in gains if part in name) / weight.shape[1] ** 0.5
        if not any(bias in name for bias in tiny.without):
            tensors[name] = (torch.randn_like(weight) * spread).to(getattr(torch, tiny.storage))
    save_file(tensors, folder / "model.safetensors")


def record_encoder_decoder(recording: RecurrentRecording, tiny: TinyRecurrent) -> None:
    def ids(length: int, side: str) -> list[int]:
        choices = range(len(pairs.SPECIALS), recording.oracle.network.config["vocab_size"])
        return random.Random(f"{side}{length}").choices(choices, k=length)

    lengths = [(7, 12), (tiny.longest, 2), (1, 1), (2, 35)]
    lines: list[Line] = [{"token_ids": ids(a, "source"), "target_ids": ids(b, "target")} for a, b in lengths]
    lines.append({"text": "a red fox", "target": "R EH D"})
    recording.scores(lines, lambda count: sorted({0, count // 2, count - 1}))
    recording.maps("targets", lines)

    prompts: list[Line] = [*({"token_ids": ids(length, "source")} for length in (3, 1, 6)), {"text": "kite"}]
    for name, beams in (("greedy", 1), ("beams", 4)):
        options = {"max_new_tokens": MAX_TOKENS, "num_beams": beams}
        recording.generation(name, [*prompts, {"token_ids": ids(tiny.longest, "source")}], options)
        recording.maps(name, prompts, options)
    recording.generation("beams-long", prompts[:1], {"max_new_tokens": 36, "min_new_tokens": 34, "num_beams": 4})


def record_many_to_one(recording: RecurrentRecording, tiny: TinyRecurrent) -> None:
    config, generator = tiny.config, random.Random(0)
    fixed = config.get("sequence_length")
    lengths = [fixed] * 3 if fixed else [7, tiny.longest, 1, 2, 32]
    if config["task"] == "regression":
        width = config["input_size"]
        steps = [[[round(generator.gauss(0, 1), 2) for _ in range(width)] for _ in range(n)] for n in lengths]
        lines: list[Line] = [{"values": [value for [value] in rows] if width == 1 else rows} for rows in steps]
        recording.outputs("predictions", lines)
    else:
        # The end token is the last of each text's tokens, so only ids can make an input of one.
        lines = [
            {"text": "".join(generator.choices("redkitan", k=n - 1))} if n > 1 else {"token_ids": [5]} for n in lengths
        ]
        recording.outputs("labels", [line for line in lines if "text" in line])
        recording.embeddings(lines)
    recording.maps("pooling", lines)


def make(folder: Path, tiny: TinyRecurrent, dtype: torch.dtype) -> RecurrentRecording:
    recording = RecurrentRecording(folder, dtype)
    (record_encoder_decoder if recording.oracle.has_encoder else record_many_to_one)(recording, tiny)
    return recording


def generated(recording: RecurrentRecording, case: str) -> list[list[int]]:
    return [output["token_ids"] for output in recording.sections["generations"][case]["outputs"]]


def is_promising(network: models.Recurrent) -> bool:
    """A quick look, before any recording: attention is uneven, and a decoder ends some outputs early but not all."""
    config, decodes = network.config, isinstance(network, models.EncoderDecoder)
    length = config.get("sequence_length", 7)
    lengths = torch.full((16,), length)
    if network.reads_tokens:
        sources = torch.randint(len(pairs.SPECIALS), config["vocab_size"], (len(lengths), length))
    else:
        sources = torch.randn(len(lengths), length, config["input_size"])
    _, weights = network(sources, lengths, sources.roll(1, 0)) if decodes else network(sources, lengths)
    # No gain widens the scores of these two: they are a tanh, and a product of states that are below 1.
    least_ratio = 4 if network.kind in ("pooling", "luong_dot") else 10
    if weights is not None and (weights.amax(-1) / weights.amin(-1)).median() < least_ratio:
        return False
    if not decodes:
        return True
    written = [len(tokens) for tokens in network.greedy(sources, lengths, MAX_TOKENS)]
    return len(set(written)) >= 4 and written.count(MAX_TOKENS) >= 3


def is_telling(recording: RecurrentRecording) -> bool:
    """Random weights can hide faults, with saturated outputs or searches that all end alike."""
    if not recording.oracle.has_encoder:
        outputs = recording.arrays["labels" if "labels" in recording.arrays else "predictions"]
        return np.ptp(outputs, axis=0).mean() > 0.1
    greedy, beams = generated(recording, "greedy"), generated(recording, "beams")
    return greedy != beams and all(len({len(tokens) for tokens in search}) >= 3 for search in (greedy, beams))


def is_stable(recording: RecurrentRecording, exact: RecurrentRecording) -> bool:
    cases = recording.sections.get("generations", {})
    return all(generated(recording, case) == generated(exact, case) for case in cases) and all(
        np.abs(array - exact.arrays[name]).max() < ROUNDING for name, array in recording.arrays.items()
    )


def check_padded_batches(recording: RecurrentRecording) -> None:
    """The references come from one input at a time. Training and the benchmark use batches, which must agree."""
    oracle = recording.oracle
    if oracle.has_encoder:
        batch = oracle.batch(recording.sections["generations"]["greedy"]["inputs"])
        assert oracle.network.greedy(*batch, MAX_TOKENS) == generated(recording, "greedy")
    else:
        lines = recording.sections["labels" if "labels" in recording.arrays else "predictions"]["inputs"]
        alone = torch.cat([oracle.network(*oracle.batch([line]))[0] for line in lines])
        torch.testing.assert_close(oracle.network(*oracle.batch(lines))[0], alone)


def record(name: str, tiny: TinyRecurrent) -> None:
    folder = FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for attempt in range(1000):
        torch.manual_seed(zlib.crc32(name.encode()) + attempt)
        write_checkpoint(folder, tiny)
        if not is_promising(models.load(folder)):
            continue
        recording = make(folder, tiny, torch.float32)
        if is_telling(recording) and is_stable(recording, make(folder, tiny, torch.float64)):
            check_padded_batches(recording)
            recording.save(folder)
            return
    raise ValueError(f"no seed gives {name} telling and stable answers")


if __name__ == "__main__":
    for name, tiny in CATALOG.items():
        if any(fnmatch(name, pattern) for pattern in sys.argv[1:] or ["*"]):
            print(name, flush=True)
            record(name, tiny)
