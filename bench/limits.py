"""Rows that hold simak to a limit instead of a peer: start-up time, memory, and growth with the input."""

import itertools
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bench import texts
from bench.models import MINILM, SMOL, T5, folder_of
from bench.report import spread
from bench.worker import Json, Worker, Workers, built
from bench.workloads import attention_request, beam_sources, short_name

MB = 1e6
TINY_ENCODER = Path(__file__).resolve().parent.parent / "tests/fixtures/models/bert"


def check(title: str, measured: str, limit: str = "", met: bool = True) -> Json:
    return {"title": title, "measured": measured, "limit": limit, "met": met}


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    output: bytes


def run_command(arguments: Sequence[str], lines: Sequence[str], threads: int) -> Finished:
    # Linux counts a parent's memory in its child's peak, so the parent must be small.
    gnu_time = texts.installed("/usr/bin/time", "time")
    with tempfile.TemporaryDirectory() as folder:
        source, result, peak = (Path(folder, name) for name in ("input.txt", "output", "peak"))
        source.write_text("\n".join(lines))
        command = [built("simak"), *arguments, "--json", f"--input={source}", f"--threads={threads}"]
        with result.open("wb") as output:
            start = time.perf_counter()
            subprocess.run([str(gnu_time), "--format=%M", f"--output={peak}", *command], stdout=output, check=True)
            seconds = time.perf_counter() - start
        return Finished(seconds, 1024 * int(peak.read_text()), result.read_bytes())


def first_token(workers: Workers, rounds: int, quick: bool) -> list[Json]:
    folder_of(SMOL)
    command = [
        built("simak"),
        "generate",
        SMOL,
        "Why is the sky blue?",
        "--max-tokens=4",
        f"--threads={workers.threads}",
    ]

    def seconds() -> float:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            process.stdout.read(1)
            taken = time.perf_counter() - start
            process.stdout.read()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return taken

    if not quick:
        seconds()  # Brings the files into the page cache.
    times = [seconds() for _ in range(rounds)]
    title = f"Process start to first token, {short_name(SMOL)}, cached files"
    return [check(title, spread(times, " s"), "0.5 s", statistics.median(times) < 0.5)]


def resident_size(model: str, workers: Workers, rounds: int, quick: bool) -> list[Json]:
    beams, most = 1, f"--max-tokens={2 if quick else 32}"
    if model == MINILM:
        lines, arguments = texts.fortunes()[: 4 if quick else 200], ["embed", "--truncate"]
        job = f"embedding {len(lines)} texts"
    elif model == T5:
        beams = 4
        lines, arguments = beam_sources(quick), ["generate", most, f"--beams={beams}"]
        job = f"{len(lines)} sources with {beams} beams"
    else:
        lines, arguments = texts.passages(1, 4 if quick else 420), ["generate", most]
        job = f"continuing {len(lines[0].split())} words"
    folder = str(folder_of(model))
    run = run_command([arguments[0], folder, *arguments[1:]], lines, workers.threads)
    sizes = workers.ask("simak", {"task": "describe", "model": folder})
    # In T5 a source token takes as much of the cache as a generated one.
    usages = [] if model == MINILM else [json.loads(line)["usage"] for line in run.output.splitlines()]
    kv = sizes["kv_bytes"] * sum(usage["prompt_tokens"] + beams * usage["completion_tokens"] for usage in usages)
    limit = 1.15 * sizes["weight_bytes"] + kv + 100 * MB
    terms = f"{limit / MB:,.0f} MB: 1.15 x {sizes['weight_bytes'] / MB:,.0f} of weights + {kv / MB:.0f} of KV + 100"
    title = f"Peak resident size, {short_name(model)}, {job}"
    return [check(title, f"{run.peak_bytes / MB:,.0f} MB", terms, run.peak_bytes <= limit)]


def attention_memory(workers: Workers, rounds: int, quick: bool) -> list[Json]:
    def peak(length: int, store_only: bool) -> int:
        with closing(Worker("simak", workers.threads)) as worker:
            worker.ask(attention_request(SMOL, length) | {"store_only": store_only})
            return worker.peak_bytes()

    lengths = (128, 512) if quick else (4096, 16384)
    short, long = (max(peak(length, False) - peak(length, True), 0) / MB for length in lengths)
    title = f"Attention's memory beyond its inputs, output and KV, at {lengths[0]:,} and {lengths[1]:,} tokens"
    return [
        check(title, f"{short:.1f} and {long:.1f} MB", "4 times the first, plus a 2 MB page", long <= 4 * short + 2.1)
    ]


def many_lines(workers: Workers, rounds: int, quick: bool) -> list[Json]:
    """A tiny model, so that the time is the engine's and the command's own, where any growth would be."""
    counts = (100, 1000) if quick else (10_000, 100_000)
    phrases = (" ".join(text.split()[:4]) for text in itertools.cycle(texts.sentences()))
    lines = [f"{number:06} {phrase}" for number, phrase in zip(range(counts[1]), phrases, strict=False)]
    arguments = ["embed", str(TINY_ENCODER), "--truncate"]
    pairs = [[run_command(arguments, lines[:count], workers.threads) for count in counts] for _ in range(rounds)]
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
