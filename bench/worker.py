"""Resident processes that time themselves, so that loading and these messages are outside every measurement.

A request is a line of JSON with a `task`, `threads` and the task's inputs. The reply has `seconds`, and may have the
`amount` of work where only the engine knows it, and a `sample` of the result to compare by eye; or it has `error`.
Besides, `about` asks for versions, and `unload` frees the models.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class WorkerError(Exception):
    pass


def built(program: str) -> str:
    return str(Path(os.environ["SIMAK_BUILD"]) / program)


class Worker:
    """`engine` is "simak", or a module of peers/ and its arguments. It and its children are stopped between requests,
    so that their threads cannot spin."""

    def __init__(self, engine: str, threads: int) -> None:
        command = (
            [built("bench_driver")] if engine == "simak" else [sys.executable, "-m", *f"bench.peers.{engine}".split()]
        )
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads))
        self.threads = threads
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | limits,
            start_new_session=True,
        )

    def ask(self, request: Json) -> Json:
        assert self.process.stdin and self.process.stdout
        line = ""
        if self.process.poll() is None:
            self.signal_all(signal.SIGCONT)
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
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])

    def close(self) -> None:
        self.signal_all(signal.SIGKILL)
        self.process.wait()


class Workers:
    """Starts each engine when it is first wanted, and again after it has failed."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.started: dict[str, Worker] = {}

    def ask(self, engine: str, request: Json) -> Json:
        if engine not in self.started or self.started[engine].process.poll() is not None:
            self.started[engine] = Worker(engine, self.threads)
        return self.started[engine].ask(request)

    def unload(self) -> None:
        for worker in self.started.values():
            if worker.process.poll() is None:
                worker.ask({"task": "unload"})

    def close(self) -> None:
        for worker in self.started.values():
            worker.close()


def serve(reply_to: Callable[[Json], Json]) -> None:
    """A peer's main loop."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not pass for a reply.
    for line in sys.stdin:
        try:
            reply = reply_to(json.loads(line))
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)
