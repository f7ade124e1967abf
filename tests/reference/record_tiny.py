"""Makes the tiny checkpoints in tests/fixtures/models and records their references.

python tests/reference/record_tiny.py [NAME_PATTERN...]
"""

import random
import shutil
import sys
from collections import Counter
from fnmatch import fnmatch
from itertools import product
from pathlib import Path

from oracle import Json, Line, Oracle
from recording import Recording
from tiny_catalog import CATALOG
from tiny_checkpoint import BOS, EOS, PAD, SPECIALS, TOKENS, Tiny, write_checkpoint

MODELS = Path(__file__).resolve().parents[1] / "fixtures/models"
#: Search does not depend on the architecture, so one model of each kind goes through all of its settings.
SEARCHED = {"llama", "t5", "bart"}
TEXT = "The ferry was cancelled on Monday because of fog. Sailings resume on Tuesday. "


def random_ids(length: int) -> list[int]:
    return random.Random(length).choices(range(len(SPECIALS), 90), k=length)


def prompts(*lengths: int) -> list[Line]:
    return [{"token_ids": random_ids(length)} for length in lengths]


def some_rows(count: int) -> list[int]:
    """Both ends, a page's edge and some positions between: whole distributions are too large to keep for all."""
    return sorted({0, 31, 32, count - 1, *range(2, count, max(count // 7, 5))} & set(range(count)))


def record_scores(recording: Recording, tiny: Tiny) -> None:
    if recording.oracle.has_encoder:
        lengths = [(tiny.longest, 33), (33, min(tiny.longest, 150) - 1), (1, 1)]
        lines: list[Line] = [{"token_ids": random_ids(a), "target_ids": random_ids(b)[::-1]} for a, b in lengths]
        lines += [
            {"token_ids": [5, 9, 13, 1], "target_ids": [5, 9, 13, 1]},
            {"text": TEXT, "target": "No ferry today."},
        ]
    else:
        # Scaled RoPE changes past 48 tokens in the checkpoints that have a threshold.
        lines = [*prompts(tiny.longest, 48, 49, 2), {"text": "Snow fell."}]
    recording.scores(lines, some_rows)


def record_embeddings(recording: Recording, tiny: Tiny) -> None:
    lines: list[Line] = [{"text": text} for text in ("a", "Red Kite", TEXT[:31], TEXT[:58])]
    if (recording.oracle.folder / "modules.json").exists():
        recording.embeddings([*lines, {"text": TEXT}], truncate=True)
    else:
        # A lone token's mean is its hidden state. RoBERTa's positions do not count a pad token.
        lone = [{"token_ids": [token]} for token in range(10, 90, 10)]
        recording.embeddings([*lines, *lone, *prompts(2, 65, tiny.longest), {"token_ids": [BOS, 40, PAD, 50, EOS]}])


def record_generation(recording: Recording) -> None:
    recording.generation("greedy", [*prompts(5, 31), {"text": "Name a river."}], {"max_new_tokens": 24})
    recording.generation("greedy-long", prompts(27), {"max_new_tokens": 45, "min_new_tokens": 45})
    recording.generation("beams", prompts(6, 29), {"max_new_tokens": 24, "num_beams": 3})
    recording.generation("beams-long", prompts(26), {"max_new_tokens": 40, "min_new_tokens": 36, "num_beams": 4})


def rules_that_engage(outputs: list[Json]) -> dict[str, Json]:
    """Settings of generation_config.json, aimed at the tokens that are written without them."""
    written = [output["token_ids"] for output in outputs]
    often = [token for token, _ in Counter(t for tokens in written for t in tokens if t != EOS).most_common()]
    longest = max(written, key=len)
    return {
        "end-tokens": {"eos_token_id": [EOS, often[0], often[2]]},
        "forced-bos": {"forced_bos_token_id": 60},
        "forced-eos": {"forced_eos_token_id": EOS, "min_new_tokens": 7, "max_new_tokens": 7},
        "bad-words": {"bad_words_ids": [[often[1]], longest[:2], longest[2:5], [EOS]]},
        "suppress": {"suppress_tokens": often[:2]},
        "begin-suppress": {"begin_suppress_tokens": sorted({tokens[0] for tokens in written})},
        "forced-bos-begin-suppress": {"forced_bos_token_id": 60, "begin_suppress_tokens": often[:12]},
        "sequence-bias": {"sequence_bias": [[[often[0]], -1.5], [[longest[0], 70], 4.0], [[70, 71], 6.0]]},
        "total-lengths": {"min_length": 14, "max_length": 19},
    }


def telling_prompts(oracle: Oracle, limit: Json) -> list[Line]:
    """Short prompts, among them one for each pair of early-stopping modes on which the two give different tokens."""

    def tells(line: Line, modes: tuple[bool | str, bool | str]) -> bool:
        settings = ({**limit, "num_beams": 4, "length_penalty": 2.0, "early_stopping": mode} for mode in modes)
        first, second = (oracle.generate(line, each)["token_ids"] for each in settings)
        return bool(first != second)

    candidates = [{"token_ids": random_ids(length)[: 2 + length % 9]} for length in range(10, 400)]
    pairs: list[tuple[bool | str, bool | str]] = [(True, False), (False, "never")]
    return [*prompts(1, 7), *(next(line for line in candidates if tells(line, modes)) for modes in pairs)]


def record_search(recording: Recording) -> None:
    limit = {"max_new_tokens": 18}
    lines = telling_prompts(recording.oracle, limit)
    for width in (2, 5, 9):
        recording.generation(f"beams-{width}", lines, {**limit, "num_beams": width})
    for penalty in (0.0, 1.0, 2.0, -0.5):
        for stopping in (True, False, "never"):
            options = {**limit, "num_beams": 4, "length_penalty": penalty, "early_stopping": stopping}
            recording.generation(f"beams-penalty{penalty:g}-early-{str(stopping).lower()}", lines, options)
    from_config = {**limit, "num_beams": 3, "length_penalty": 2.0, "early_stopping": True, "no_repeat_ngram_size": 2}
    recording.generation("beams-from-config", lines, {}, {**from_config, "repetition_penalty": 1.2})
    recording.generation("options-beat-config", lines, {"num_beams": 1, "max_new_tokens": 9}, from_config)

    for search, width in (("greedy", 1), ("beams", 4)):
        base = {"num_beams": width}
        plain = recording.generation(f"{search}-plain", lines, {**base, **limit})
        rules: dict[str, Json] = {
            "no-repeat-1": {"no_repeat_ngram_size": 1},
            "no-repeat-2": {"no_repeat_ngram_size": 2, "min_new_tokens": 18},
            "no-repeat-3": {"no_repeat_ngram_size": 3, "min_new_tokens": 40, "max_new_tokens": 40},
            "repetition-penalty": {"repetition_penalty": 1.7},
            "repetition-reward": {"repetition_penalty": 0.7},
            "min-tokens": {"min_new_tokens": 13},
        }
        for name, rule in rules.items():
            recording.generation(f"{search}-{name}", lines, {**base, **limit, **rule})
        for name, config in rules_that_engage(plain).items():
            recording.generation(f"{search}-{name}", lines, base, config if "max_length" in config else limit | config)


def record_exhaustive_beams(recording: Recording) -> None:
    """Four steps over five tokens, with a beam that holds every prefix: the result must be that of brute force."""
    oracle, line, letters = recording.oracle, prompts(8)[0], [20, 40, 60, 80]
    others = [token for token in range(len(TOKENS)) if token not in [*letters, EOS]]
    options = {"num_beams": 320, "max_new_tokens": 4, "length_penalty": 1.0, "early_stopping": "never"}
    config = {"suppress_tokens": others, "forced_eos_token_id": None}
    [found] = recording.generation("beams-exhaustive", [line], options, config)

    def mean_logprob(tokens: list[int]) -> float:
        scored = {**line, "target_ids": tokens} if oracle.has_encoder else {"token_ids": line["token_ids"] + tokens}
        return float(oracle.score(scored)[1][range(-len(tokens), 0), tokens].mean())

    ended = ([*start, EOS] for length in range(4) for start in product(letters, repeat=length))
    best = max([*ended, *map(list, product(letters, repeat=4))], key=mean_logprob)
    if best != found["token_ids"]:
        raise ValueError(f"brute force finds {best}, and the beams {found}")


def record_sampling(recording: Recording) -> None:
    line = prompts(4)[0]
    for name, options in {
        "temperature": {"temperature": 0.6, "top_k": 0},
        "default-top-k": {"temperature": 5.0},
        "top-k": {"temperature": 1.5, "top_k": 7},
        "top-p": {"temperature": 1.0, "top_p": 0.7},
        "min-p": {"temperature": 1.4, "min_p": 0.2},
        "all": {"temperature": 2.0, "top_k": 20, "top_p": 0.8, "min_p": 0.1, "repetition_penalty": 1.5},
    }.items():
        recording.sampling(name, line, options)
    recording.sampling("typical-p", line, {}, {"do_sample": True, "typical_p": 0.4})
    recording.sampling("from-config", line, {}, {"do_sample": True, "temperature": 1.8, "top_k": 12, "top_p": 0.9})


def record(name: str, tiny: Tiny) -> None:
    folder = MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    write_checkpoint(folder, tiny)
    recording = Recording(folder)
    if recording.oracle.model.can_generate():
        record_scores(recording, tiny)
        record_generation(recording)
    else:
        record_embeddings(recording, tiny)
    if name in SEARCHED:
        record_search(recording)
        record_exhaustive_beams(recording)
    if tiny.chat_template:
        record_sampling(recording)
        recording.generation("chat-system", [{"text": "Name a river."}], {"max_new_tokens": 8, "system": "Be brief."})
        recording.generation("chat-raw", [{"text": "Name a river."}], {"max_new_tokens": 8, "raw": True})
    recording.save(folder)


if __name__ == "__main__":
    for name, tiny in CATALOG.items():
        if any(fnmatch(name, pattern) for pattern in sys.argv[1:] or ["*"]):
            print(name, flush=True)
            record(name, tiny)
