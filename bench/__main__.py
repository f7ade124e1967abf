"""Times simak and its peers in turn, and rewrites the tables in docs/performance.md and docs/attention.md."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from bench import limits, mechanisms, report, serving, workloads
from bench.models import MINILM, RANDOM, SMOL, T5
from bench.race import Race, run_race
from bench.worker import Json, WorkerError, Workers

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "bench/results.json"
PAGES = {"docs/performance.md": ("core/", "task/", "serve/"), "docs/attention.md": ("mechanism/",)}


@dataclass(frozen=True)
class Row:
    model: str  # It stays loaded from one row to the next.
    run: Callable[[Workers, int, bool], Json]


def race(model: str, make: Callable[[bool], Race]) -> Row:
    return Row(model, lambda workers, rounds, quick: run_race(make(quick), workers, rounds))


def limit(model: str, measure: Callable[[Workers, int, bool], list[Json]]) -> Row:
    return Row(model, lambda workers, rounds, quick: {"checks": measure(workers, rounds, quick)})


def all_rows() -> dict[str, Row]:
    rows = {}
    for size, model in (("135m", SMOL), ("0.5b", RANDOM)):
        rows[f"core/prefill-{size}"] = race(model, partial(workloads.prefill, model))
        rows[f"core/decode-1-{size}"] = race(model, partial(workloads.decode, model))
        rows[f"core/decode-16-{size}"] = race(model, partial(workloads.decode_batch, model))
        rows[f"core/attention-{size}"] = race(model, partial(workloads.attention, model))
    rows["core/embed-minilm"] = race(MINILM, workloads.embed_mixed)
    rows["core/beams-t5"] = race(T5, workloads.beams)
    for kind, model in (("BPE", SMOL), ("WordPiece", MINILM), ("Unigram", T5)):
        rows[f"core/tokenize-{kind.lower()}"] = race(model, partial(workloads.tokenize, model, kind))
    rows["core/first-token"] = limit(SMOL, limits.first_token)
    for name, model in (("135m", SMOL), ("0.5b", RANDOM), ("minilm", MINILM), ("t5", T5)):
        rows[f"core/memory-{name}"] = limit(model, partial(limits.resident_size, model))
    rows["core/memory-attention"] = limit("", limits.attention_memory)
    for name, task in workloads.TASKS.items():
        for length, count in (("short", task.short), ("long", task.long)):
            if count:
                rows[f"task/{name}-{length}"] = race(task.model, partial(workloads.text_task, name, length == "long"))
    rows["task/many-lines"] = limit("", limits.many_lines)
    rows["mechanism/kv-cache"] = race(SMOL, mechanisms.kv_cache)
    rows["mechanism/tiling"] = race(SMOL, mechanisms.tiling)
    rows["mechanism/tiling-memory"] = limit(SMOL, mechanisms.tiling_memory)
    rows["mechanism/paging"] = limit(SMOL, mechanisms.paging)
    rows["mechanism/sharing"] = race("sharing", mechanisms.sharing)
    rows["mechanism/sharing-bytes"] = limit("sharing", mechanisms.sharing_bytes)
    for model, count, tokens in (("random-lstm", 8192, 8), ("random-gru", 256, 24)):
        rows[f"mechanism/recurrent-{model[7:]}"] = race(model, partial(mechanisms.recurrent, model, count, tokens))
    for name, make in (("mixed", serving.mixed), ("overhead", serving.overhead), ("schema", serving.schema)):
        rows[f"serve/{name}"] = race(SMOL, make)
    rows["serve/prefix"] = limit(SMOL, serving.prefix)
    rows["serve/stall"] = limit(SMOL, serving.stall)
    return rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="ROW-PATTERN", help="a part of a row's name, with * and ? (default: all rows)")
    add("--list", action="store_true", help="print the rows' names")
    add("--resume", action="store_true", help="skip the rows that bench/results.json has")
    add("--quick", action="store_true", help="check that the rows run: tiny sizes, one round, nothing saved")
    add("--dry", action="store_true", help="print the tables, and save nothing")
    add("--rounds", type=int, default=5, help="default: 5, the fewest that are saved")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every engine (default: all)")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return arguments


def machine(threads: int, rounds: int) -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    name = fields.get("model name", platform.machine())
    if "cpu family" in fields:
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    return f"{name}, {threads} threads, {rounds} rounds"


def main() -> int:
    arguments, rows = parse_arguments(), all_rows()
    for pattern in arguments.patterns:
        if not any(fnmatch(name, f"*{pattern}*") for name in rows):
            print(f"error: no row matches '{pattern}'; --list names them", file=sys.stderr)
            return 2
    saved = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    names = [name for name in rows if any(fnmatch(name, f"*{pattern}*") for pattern in arguments.patterns or [""])]
    names = [name for name in names if not (arguments.resume and name in saved)]
    if arguments.list:
        print("\n".join(names))
        return 0

    rounds = 1 if arguments.quick else arguments.rounds
    results, failed, loaded = {}, [], ""
    with closing(Workers(arguments.threads)) as workers:
        for name in names:
            print(name, file=sys.stderr)
            start = time.perf_counter()
            try:
                if rows[name].model != loaded:
                    workers.unload()
                    loaded = rows[name].model
                result = rows[name].run(workers, rounds, arguments.quick)
            except (WorkerError, subprocess.CalledProcessError) as error:
                print(f"  error: {error}", file=sys.stderr)
                failed.append(name)
                continue
            print(f"  took {time.perf_counter() - start:.0f} s", file=sys.stderr)
            result["setting"] = [machine(arguments.threads, rounds), *result.pop("software", ())]
            results[name] = result
            if rounds >= 5 and not arguments.dry:
                saved = {row: (saved | results)[row] for row in rows if row in saved or row in results}
                RESULTS.write_text(json.dumps(saved, indent=1) + "\n")
                for page, groups in PAGES.items():
                    report.publish({row: saved[row] for row in saved if row.startswith(groups)}, ROOT / page)
    if results:
        print(report.markdown(results))
    if failed:
        print(f"error: these rows failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
