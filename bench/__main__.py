"""Times simak and its peers in turn, and rewrites the tables in docs/performance.md and docs/attention.md."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from fnmatch import fnmatch

from bench import chart, report
from bench.machine import ROOT, processor
from bench.race import Session
from bench.rows import Row, all_rows
from bench.worker import Json, WorkerError, Workers

RESULTS = ROOT / "bench/results.json"
CHART = ROOT / "docs/images/scoreboard.svg"
PAGES = {
    "docs/performance.md": ("speed/", "accuracy/", "serve/", "limit/", "scaling/", "breadth/"),
    "docs/attention.md": ("mechanism/",),
}
ROUNDS = 5


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="ROW-PATTERN", help="a part of a row's name, with * and ? (default: all rows)")
    add("--skip", action="append", default=[], metavar="ROW-PATTERN", help="leave these rows out; may be repeated")
    add("--peers", default="", metavar="NAME,...", help="parts of the names of the peers to run (default: all)")
    add("--list", action="store_true", help="print the rows' names")
    add("--resume", action="store_true", help="skip the rows that bench/results.json has, with all these peers")
    add("--quick", action="store_true", help="check that the rows run: tiny sizes, one round, nothing saved")
    add("--dry", action="store_true", help="print the tables, and save nothing")
    add("--rounds", type=int, default=ROUNDS, help=f"default: {ROUNDS}; with fewer, nothing is saved")
    add("--row-seconds", type=float, default=120, help="begin no round of a row after this long (default: 120)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every engine (default: all)")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.threads, arguments.row_seconds) < 1:
        parser.error("--rounds, --row-seconds and --threads must be at least 1")
    return arguments


def matches(row: Row, patterns: list[str]) -> bool:
    return any(fnmatch(row.name, f"*{pattern}*") for pattern in patterns)


def is_whole(result: Json | None, session: Session) -> bool:
    return result is not None and not any(
        contender.get("absent") == "not run" and session.wants(contender["name"])
        for contender in result.get("contenders", ())
    )


def save(results: dict[str, Json]) -> None:
    """Among the rows that are there already."""
    merged = json.loads(RESULTS.read_text()) | results
    saved = {row.name: merged[row.name] for row in all_rows() if row.name in merged}
    lines = (f"{json.dumps(name)}: {json.dumps(result)}" for name, result in saved.items())
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for page, groups in PAGES.items():
        report.publish({name: saved[name] for name in saved if name.startswith(groups)}, ROOT / page)
    CHART.write_text(chart.svg([saved[name] for name in saved if name.startswith("speed/")]))


def main() -> int:
    arguments, rows = parse_arguments(), list(all_rows())
    for pattern in arguments.patterns + arguments.skip:
        if not any(matches(row, [pattern]) for row in rows):
            print(f"error: no row matches '{pattern}'; --list names them", file=sys.stderr)
            return 2
    workers, rounds = Workers(arguments.threads), 1 if arguments.quick else arguments.rounds
    session = Session(workers, rounds, arguments.row_seconds, arguments.peers.split(","), arguments.quick)
    saved = json.loads(RESULTS.read_text()) if arguments.resume else {}
    rows = [row for row in rows if matches(row, arguments.patterns or [""]) and not matches(row, arguments.skip)]
    rows = [row for row in rows if not is_whole(saved.get(row.name), session)]
    if arguments.list:
        print("\n".join(row.name for row in rows))
        return 0

    groups = [row.group for row in rows]
    results, failed, group = {}, [], ""
    for number in (signal.SIGTERM, signal.SIGHUP):  # Suspended workers would never end by themselves.
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with closing(workers):
        # A long prompt comes last in its group, since a process may keep the memory that it took.
        for row in sorted(rows, key=lambda row: (groups.index(row.group), "-8k-" in row.name)):
            print(row.name, file=sys.stderr)
            start = time.perf_counter()
            if row.group != group:
                workers.close()
                group = row.group
            try:
                result = row.run(session)
            except (WorkerError, subprocess.CalledProcessError) as error:
                print(f"  error: {error}", file=sys.stderr)
                failed.append(row.name)
                continue
            print(f"  took {time.perf_counter() - start:.0f} s", file=sys.stderr)
            result["setting"] = [f"{processor()}, {arguments.threads} threads", *result.pop("software", ())]
            results[row.name] = result
            if rounds >= ROUNDS and not arguments.dry:
                save({row.name: result})
    if results:
        print(report.markdown({row.name: results[row.name] for row in rows if row.name in results}))
    if failed:
        print(f"error: these rows failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
