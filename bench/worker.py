"""Resident processes that time themselves, so that loading and these messages are outside every measurement.

A request is a line of JSON with a `task`, `threads` and the task's inputs. The reply has `seconds`, and may have the
`amount` of work where only the engine knows it, and a `sample` of the result to compare by eye; or it has `error`.
The task `about` asks for versions.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.machine import built, installed

Json = dict[str, Any]


class WorkerError(Exception):
    pass


def command_of(engine: str) -> list[str]:
    module, *arguments = engine.split()
    if module == "simak":
        return [built("bench_driver")]
    try:
        python = str(installed(engine.replace(" ", "-")) / "bin/python") if module == "optimum" else sys.executable
    except subprocess.CalledProcessError as error:
        raise WorkerError("it would not install") from error
    return [python, "-m", f"bench.peers.{module}", *arguments]


def descendants(process: Path) -> Iterator[Path]:
    for file in process.glob("task/*/children"):
        for child in map(process.with_name, file.read_text().split()):
            yield from (child, *descendants(child))


class Worker:
    """`engine` is "simak" or a module of peers/. Further words are its arguments, or just tell two processes apart.
    It and its children are stopped between requests, so that their threads cannot spin."""

    def __init__(self, engine: str, threads: int) -> None:
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads))
        self.threads, self.runs_server = threads, engine.startswith("servers")
        self.process = subprocess.Popen(
            command_of(engine),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # NumPy's threads would spin beside the engine's.
            env=os.environ | limits | {"OPENBLAS_NUM_THREADS": "1", "SIMAK_BENCH_PYTHON": sys.executable},
            start_new_session=True,
        )

    def ask(self, request: Json) -> Json:
        assert self.process.stdin and self.process.stdout
        line = ""
        if self.process.poll() is None:
            self.signal_all(signal.SIGCONT)
            with suppress(BrokenPipeError):
                print(json.dumps(request | {"threads": self.threads}), file=self.process.stdin, flush=True)
            line = self.process.stdout.readline()
            self.signal_all(signal.SIGSTOP)
        reply = json.loads(line) if line else {"error": "its process ended"}
        if "error" in reply:
            self.close()
            raise WorkerError(reply["error"])
        return reply

    def signal_all(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def peak_bytes(self) -> int:
        """Since the last call. Of a worker that runs a server, only the server counts."""
        own, total = Path(f"/proc/{self.process.pid}"), 0
        for process in descendants(own) if self.runs_server else [own]:
            total += 1024 * int((process / "status").read_text().split("VmHWM:")[1].split()[0])
            (process / "clear_refs").write_text("5")
        return total

    def close(self) -> None:
        if self.process.returncode is None:
            self.signal_all(signal.SIGKILL)
            self.process.wait()


class Workers:
    """Starts each engine when it is first wanted, and again after it has failed or been closed."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.started: dict[str, Worker] = {}

    def __getitem__(self, engine: str) -> Worker:
        if engine not in self.started or self.started[engine].process.poll() is not None:
            self.started[engine] = Worker(engine, self.threads)
        return self.started[engine]

    def ask(self, engine: str, request: Json) -> Json:
        return self[engine].ask(request)

    def close(self) -> None:
        while self.started:
            self.started.popitem()[1].close()
