"""Runs simak's command line."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import texts
from bench.machine import built
from bench.worker import Json, WorkerError


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    output: bytes

    @property
    def lines(self) -> list[Json]:
        return list(map(json.loads, self.output.splitlines()))


def run_command(arguments: Sequence[str], inputs: Sequence[str | Json], empty_cache: bool = False) -> Finished:
    # Linux counts a parent's memory in its child's peak, so the parent must be small.
    gnu_time = texts.packaged("/usr/bin/time", "time")
    with tempfile.TemporaryDirectory() as folder:
        source, result, peak = (Path(folder, name) for name in ("input", "output", "peak"))
        source.write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in inputs))
        command = [built("simak"), *arguments, "--json", *([f"--input={source}"] if inputs else [])]
        variables = os.environ | ({"XDG_CACHE_HOME": folder} if empty_cache else {})
        with result.open("wb") as output:
            start = time.perf_counter()
            timed = [str(gnu_time), "--format=%M", f"--output={peak}", *command]
            process = subprocess.run(timed, stdout=output, stderr=subprocess.PIPE, text=True, env=variables)
            seconds = time.perf_counter() - start
        if process.returncode:
            raise WorkerError(process.stderr.strip() or result.read_text()[:300])
        return Finished(seconds, 1024 * int(peak.read_text()), result.read_bytes())


def inspect(folder: Path, precision: str) -> Json:
    return run_command(["inspect", str(folder), f"--precision={precision}"], []).lines[0]
