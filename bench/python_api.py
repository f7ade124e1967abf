"""What the Python package adds to the C++ API's time. The two do the same work in turn."""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from bench import texts
from bench.limits import check
from bench.machine import ROOT, built
from bench.models import MINILM, T5, folder_of, short_name
from bench.race import Session
from bench.report import spread
from bench.worker import Json
from bench.workloads import translation_sources

TINY_DECODER = str(ROOT / "tests/fixtures/models/llama")
CALLS = 64
# The limits are within what a machine varies from one second to the next, so there are many short turns.
TURNS_A_ROUND = 6


def install(folder: str) -> Any:
    """The package, from the objects that the driver was linked from."""
    path = {**os.environ, "PATH": f"{os.environ['PATH']}:{ROOT}/.deps/venv/bin"}
    for arguments in (
        ["--build", built(""), "--target", "simak", "simak_python"],
        ["--install", built(""), "--component", "python", "--prefix", folder],
    ):
        subprocess.run(["cmake", *arguments], env=path, stdout=subprocess.DEVNULL, check=True)
    sys.path.insert(0, folder)
    return importlib.import_module("simak")


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turn(session: Session, request: Json, work: Callable[[], object]) -> list[tuple[float, float]]:
    """The seconds of Python's `work` and of the driver's `request`, for each turn."""
    timers: list[Callable[[], float]] = [
        partial(seconds_for, work),
        lambda: session.workers.ask("simak", request)["seconds"],
    ]
    turns = []
    for index in range(1 + (1 if session.quick else session.rounds * TURNS_A_ROUND)):
        seconds = {timer: timer() for timer in timers[:: -1 if index % 2 else 1]}
        turns.append((seconds[timers[0]], seconds[timers[1]]))
    return turns[1:]


def batch(
    session: Session, load: Callable[[str], Any], name: str, task: str, inputs: list[str], **options: Any
) -> Json:
    folder = str(folder_of(name))
    with load(folder) as model:
        work = partial(getattr(model, task), inputs, progress=False, **options)
        turns = in_turn(session, {"task": task, "model": folder, "texts": inputs, **options}, work)
    ratios = [100 * python / cpp for python, cpp in turns]
    title = f"Python's time over the C++ API's: `{task}` of {len(inputs)} texts, {short_name(name)}"
    return check(
        title,
        f"{statistics.median(ratios):.1f}% ({min(ratios):.0f}–{max(ratios):.0f})",
        "103%",
        statistics.median(ratios) <= 103,
    )


def single_call(session: Session, load: Callable[[str], Any]) -> Json:
    """A tiny model, so that the difference shows."""

    def calls() -> None:
        tokens = [5]
        for _ in range(CALLS):
            tokens += model.generate(tokens, max_tokens=1, min_tokens=1, temperature=0, speculate=False).token_ids

    with load(TINY_DECODER) as model:
        request = {"task": "recompute", "model": TINY_DECODER, "prompts": [[5]], "steps": CALLS}
        turns = [turn for _ in range(5) for turn in in_turn(session, request, calls)]
    added = statistics.median(python - cpp for python, cpp in turns) / CALLS * 1e6
    alone = statistics.median(cpp for _, cpp in turns) / CALLS * 1e6
    return check(
        "Time that Python adds to one call of `generate`, tiny Llama",
        f"{added:.0f} µs, to {alone:.0f} µs",
        "50 µs",
        added < 50,
    )


def import_time(session: Session, folder: str) -> Json:
    script = "import time; start = time.perf_counter(); import simak; print(time.perf_counter() - start)"
    command, env = [sys.executable, "-c", script], {**os.environ, "PYTHONPATH": folder}
    times = [float(subprocess.check_output(command, env=env)) for _ in range(session.rounds)]
    return check(
        "`import simak`, which leaves NumPy until a model loads",
        spread(times, " s"),
        "0.2 s",
        statistics.median(times) < 0.2,
    )


def overhead(session: Session) -> list[Json]:
    with tempfile.TemporaryDirectory() as folder:
        load = partial(install(folder).load, threads=session.workers.threads, reuse_prefixes=False)
        count = 2 if session.quick else 64
        return [
            batch(session, load, MINILM, "embed", texts.fortunes()[:count], truncate=True),
            batch(
                session, load, T5, "generate", translation_sources(count // 2), max_tokens=16, beams=1, temperature=0
            ),
            single_call(session, load),
            import_time(session, folder),
        ]
