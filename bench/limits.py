"""Rows that hold simak to a limit instead of a peer: memory, and growth with the input."""

import itertools
import math
import statistics
from contextlib import closing

from bench import texts
from bench.command import inspect, run_command
from bench.models import MINILM, T5, config_of, folder_of, llama_shapes, short_name
from bench.race import TINY_ENCODER, Session
from bench.report import spread
from bench.worker import Json, Worker
from bench.workloads import attention_request, translation_sources

MB = 1e6


def check(title: str, measured: str, limit: str = "", met: bool = True) -> Json:
    return {"title": title, "measured": measured, "limit": limit, "met": met}


def resident_size(model: str, session: Session) -> list[Json]:
    beams, most = 1, f"--max-tokens={2 if session.quick else 32}"
    if model == MINILM:
        lines, arguments = texts.fortunes()[: 4 if session.quick else 200], ["embed", "--truncate"]
        job = f"embedding {len(lines)} texts"
    elif model == T5:
        beams = 4
        lines, arguments = translation_sources(2 if session.quick else 16), ["generate", most, f"--beams={beams}"]
        job = f"{len(lines)} sources with {beams} beams"
    else:
        lines, arguments = texts.passages(1, 4 if session.quick else 420), ["generate", most]
        job = f"continuing {len(lines[0].split())} words"
    folder = str(folder_of(model))
    run = run_command([arguments[0], folder, *arguments[1:], f"--threads={session.workers.threads}"], lines)
    sizes = session.workers.ask("simak", {"task": "describe", "model": folder})
    # In T5 a source token takes as much of the cache as a generated one.
    usages = [] if model == MINILM else [line["usage"] for line in run.lines]
    kv = sizes["kv_bytes"] * sum(usage["prompt_tokens"] + beams * usage["completion_tokens"] for usage in usages)
    limit = 1.15 * sizes["weight_bytes"] + kv + 100 * MB
    terms = f"{limit / MB:,.0f} MB: 1.15 x {sizes['weight_bytes'] / MB:,.0f} of weights + {kv / MB:.0f} of KV + 100"
    title = f"Peak resident size, {short_name(model)}, {job}"
    return [check(title, f"{run.peak_bytes / MB:,.0f} MB", terms, run.peak_bytes <= limit)]


def quantising(model: str, precision: str, session: Session) -> list[Json]:
    folder = folder_of(model)
    arguments = [
        "generate",
        str(folder),
        f"--precision={precision}",
        "--max-tokens=1",
        f"--threads={session.workers.threads}",
    ]
    runs = [run_command(arguments + more, ["Hello"], empty_cache=True) for more in (["--no-weight-cache"], [])]
    weights = inspect(folder, precision)["weight_bytes"]
    largest = 2 * max(map(math.prod, llama_shapes(config_of(folder)).values()))
    limit = 1.3 * weights + largest
    title = f"Peak resident size while quantising, with no cache and an empty one, {short_name(model)}, `{precision}`"
    measured = " and ".join(f"{run.peak_bytes / MB:,.0f} MB in {run.seconds:.1f} s" for run in runs)
    terms = f"{limit / MB:,.0f} MB: 1.3 x {weights / MB:,.0f} of weights + {largest / MB:.0f} of the largest tensor"
    return [check(title, measured, terms, all(run.peak_bytes <= limit for run in runs))]


def attention_memory(session: Session) -> list[Json]:
    def peak(length: int, store_only: bool) -> int:
        with closing(Worker("simak", session.workers.threads)) as worker:
            worker.ask(attention_request(length) | {"store_only": store_only})
            return worker.peak_bytes()

    lengths = (128, 512) if session.quick else (4096, 16384)
    short, long = (max(peak(length, False) - peak(length, True), 0) / MB for length in lengths)
    title = f"Attention's memory beyond its inputs, output and KV, at {lengths[0]:,} and {lengths[1]:,} tokens"
    return [
        check(title, f"{short:.1f} and {long:.1f} MB", "4 times the first, plus a 2 MB page", long <= 4 * short + 2.1)
    ]


def many_lines(session: Session) -> list[Json]:
    """A tiny model, so that the time is the engine's and the command's own, where any growth would be."""
    counts = (100, 1000) if session.quick else (10_000, 100_000)
    phrases = (" ".join(text.split()[:4]) for text in itertools.cycle(texts.sentences()))
    lines = [f"{number:06} {phrase}" for number, phrase in zip(range(counts[1]), phrases, strict=False)]
    arguments = ["embed", str(TINY_ENCODER), "--truncate", f"--threads={session.workers.threads}"]
    pairs = [[run_command(arguments, lines[:count]) for count in counts] for _ in range(session.rounds)]
    times = [many.seconds / few.seconds for few, many in pairs]
    seconds = [statistics.median(run.seconds for run in runs) for runs in zip(*pairs, strict=True)]
    peaks = [statistics.median(run.peak_bytes / MB for run in runs) for runs in zip(*pairs, strict=True)]
    title = f"of `simak embed` on {counts[1]:,} lines against {counts[0]:,}, tiny BERT"
    taken = f"{seconds[1]:.2f} s against {seconds[0]:.2f} s: {spread(times, 'x')}"
    return [
        check(f"Time {title}", taken, "10x", statistics.median(times) <= 10),
        check(
            f"Peak resident size {title}",
            f"{peaks[1]:.1f} MB against {peaks[0]:.1f} MB",
            "the same, to a 2 MB page",
            peaks[1] <= peaks[0] + 2.1,
        ),
    ]
