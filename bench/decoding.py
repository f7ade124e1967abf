"""The races of decoder-only models. With `quick`, sizes are only enough to show that a row runs."""

import os
from collections import Counter
from dataclasses import replace
from functools import cache

import tokenizers

from bench import rivals, texts
from bench.command import run_command
from bench.machine import FEATURES
from bench.models import SMOL, config_of, decoder_operations, folder_of, short_name
from bench.race import SIMAK, Contender, Cost, Race, Work
from bench.worker import Json

#: Against the fastest peer, and the leanest.
GOALS = {"speed": 2, "memory": 1}
#: With the steps that follow, it just fits the models' context of 8,192.
LONG = 8192 - 32
#: Against llama.cpp: of the same instruction set, of quantised products with AMX, and of a lone quantised decode.
SAME_ISA, WITH_AMX, LONE = 1.2, 4, 1.3
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


@cache
def tokenizer_of(model: str) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer.from_file(str(folder_of(model) / "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


@cache
def prose_tokens() -> list[int]:
    return tokenizer_of(SMOL).encode(texts.passages(1, 9000)[0]).ids


def decoder_request(model: str, sequences: int, length: int, steps: int, context: int = 0) -> Json:
    """`context` is the room that a peer keeps for each sequence."""
    prompts = [prose_tokens()[i * length : (i + 1) * length] for i in range(sequences)]
    request = {"task": "decoder", "model": str(folder_of(model)), "prompts": prompts, "steps": steps}
    return request | {"amount": sequences * (steps or length), "context": context}


def against_products(precision: str, amx_goal: bool) -> tuple[list[Contender], Json]:
    """The peers and the goals of a row that arithmetic bounds."""
    amx_goal = amx_goal and precision != "bf16"
    if "amx_int8" in FEATURES and os.environ.get("SIMAK_ISA", "amx") == "amx":
        return rivals.decoders(precision, WITH_AMX if amx_goal else None), GOALS
    return rivals.decoders(precision, SAME_ISA), GOALS | ({"with AMX": WITH_AMX} if amx_goal else {})


def is_small(model: str) -> bool:
    return config_of(folder_of(model))["hidden_size"] < 1024


def prefill(length: int, model: str, precision: str, quick: bool) -> Race:
    size = 4 if quick else length
    least, trial = size if size <= 512 and model == SMOL else 32, 2048 if size > 512 else None
    work = Work(lambda n: decoder_request(model, 1, n, 0, size + 1), size, "tokens", least, trial)
    peers, goals = against_products(precision, length >= 512)
    return Race(
        f"Prefill {size:,} tokens, {short_name(model)}",
        "tokens/s",
        work,
        peers + (rivals.vllm(precision) if length <= 512 else []),
        precision=precision,
        kind=f"prefill {length}",
        cost=lambda _: Cost(decoder_operations(model, 1, 0, size, 1), 1),
        goals=goals | {"or share": 0.7},
    )


def steps_cost(model: str, sequences: int, known: int, steps: int) -> Cost:
    operations = decoder_operations(model, sequences, known, steps, steps)
    return Cost(operations, steps, sequences * steps * (known + steps / 2))


def decode(sequences: int, model: str, precision: str, quick: bool) -> Race:
    """Steps of a fixed number, with no speculation."""
    length, steps = 2, (64 if model == SMOL else 24 if is_small(model) else 12)
    steps = 1 if quick else max(round(steps / sequences**0.5), 3)

    def work(count: int) -> Work:
        return Work(lambda n: decoder_request(model, count, length, n, 128), steps, "steps")

    peers, goals = against_products(precision, sequences == 16)
    if sequences == 1:  # No engine can be twice as fast as one that is near the memory's limit.
        peers, goals = (
            rivals.decoders(precision, SAME_ISA if precision == "bf16" else LONE),
            {"memory": 1, "share": 0.85},
        )
    if (sequences, precision) == (16, "bf16"):
        peers.append(Contender("simak with one sequence", "simak", 8, work=work(1)))
    return Race(
        f"Decode {f'{sequences} sequences' if sequences > 1 else 'one sequence, speculation off'}, {short_name(model)}",
        "tokens/s",
        work(sequences),
        peers + rivals.vllm(precision),
        precision=precision,
        kind="decode many" if sequences > 1 else "decode one",
        cost=lambda _: steps_cost(model, sequences, length, steps),
        goals=goals,
    )


def decode_long(model: str, precision: str, quick: bool) -> Race:
    """Each engine reads the prompt as it warms up, and keeps it."""
    size, steps = (64, 2) if quick else (LONG, 24)

    def request(length: int) -> Json:
        return decoder_request(model, 1, length, steps, size + steps + 1) | {"reuse": True}

    return Race(
        f"Decode one sequence after {size:,} tokens, speculation off, {short_name(model)}",
        "tokens/s",
        Work(request, size, "tokens", size, 2048),
        rivals.decoders(precision, SAME_ISA, long=True),
        precision=precision,
        kind="decode long",
        cost=lambda _: steps_cost(model, 1, size, steps),
        goals=GOALS,
    )


def loops(tokens: list[int]) -> bool:
    """A fifth of its runs of six tokens have come before in it."""
    runs = Counter(tuple(tokens[i : i + 6]) for i in range(len(tokens) - 5))
    return len(runs) < 0.8 * runs.total()


def reply(kind: str, precision: str, quick: bool) -> Race:
    """Each round has a prompt of its own, and the warm-up another, so that no engine has seen a reply before."""
    steps = 4 if quick else 96
    prompts = [tokenizer_of(SMOL).encode(CHAT.format(text)).ids for text in texts.prompts(kind)]
    options = [f"--precision={precision}", f"--max-tokens={steps + 1}", "--temperature=0"]
    replies = run_command(["generate", str(folder_of(SMOL)), *options], [{"token_ids": ids} for ids in prompts]).lines
    first, *others = (
        ids
        for ids, line in zip(prompts, replies, strict=True)
        if len(line["token_ids"]) > steps // 4 and not loops(line["token_ids"])
    )

    def request(n: int) -> Json:
        return decoder_request(SMOL, 1, 0, n, 512) | {"prompts": [first], "natural": True}

    plain = Contender("simak without speculation", "simak plain", 0.97, settings={"speculate": False}, worst=True)
    return Race(
        f"Reply to {kind} prompts, defaults, {short_name(SMOL)}",
        "tokens/s",
        Work(request, steps, "steps", 4, inputs=[{"prompts": [ids]} for ids in others]),
        [*rivals.decoders(precision, SAME_ISA if precision == "bf16" else 2, natural=True), plain],
        precision=precision,
        kind=f"decode {kind}",
        goals=GOALS,
    )


def start(model: str, precision: str, quick: bool) -> Race:
    """Every file is cached. simak's time is a whole process's, and a peer's begins when it has been imported."""
    work = Work(lambda _: decoder_request(model, 1, 8, 0, 128) | {"amount": 1}, 1, "starts")
    peers = [
        replace(peer, settings=peer.settings | {"cold": True})
        for peer in rivals.decoders(precision, 1 if precision == "int4" else None)
    ]
    title, command = f"Start to first token, {short_name(model)}", replace(SIMAK, engine="command")
    return Race(title, "starts/s", work, peers, command, precision, "start", goals={"speed": 2})
