"""A server of OpenAI's API on loopback, and its clients. The argument is simak, llama or vllm.

A further argument only tells two of them apart.
"""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library
from pathlib import Path

from bench.gguf_files import as_gguf
from bench.machine import built, installed, remembered
from bench.peers import loaded, serve
from bench.worker import Json

KIND = sys.argv[1]
CLIENTS, CONTEXT = 16, 1024
PATIENCE = 300
#: How each is told to write exactly `max_tokens`, and to use no cached prefix.
EXTRAS: dict[str, Json] = {"llama": {"ignore_eos": True, "cache_prompt": False}, "vllm": {"ignore_eos": True}}


def program() -> str:
    if KIND == "simak":
        return built("simak")
    variable, name = {"llama": ("SIMAK_BENCH_LLAMA_SERVER", "llama-server"), "vllm": ("SIMAK_BENCH_VLLM", "vllm")}[KIND]
    return os.environ.get(variable) or str(installed(KIND) / "bin" / name)


def environment() -> dict[str, str]:
    if KIND != "vllm":
        return {}
    # The libraries are those that its manual asks for. It would also keep a core for its front end.
    libraries = [find_library("tcmalloc_minimal"), *Path(program()).parent.parent.glob("lib/libiomp5.so")]
    preload = ":".join(str(library) for library in libraries if library)
    return {"LD_PRELOAD": preload, "VLLM_CPU_NUM_OF_RESERVED_CPU": "0", "VLLM_CPU_KVCACHE_SPACE": "2"}


def arguments(folder: str, weights: str, threads: int, reuse: bool) -> list[object]:
    if KIND == "simak":
        options = ["--precision", weights, "--threads", threads, *([] if reuse else ["--no-prefix-reuse"])]
        return ["serve", f"model={folder}", *options]
    if KIND == "llama":
        sizes = ["--parallel", CLIENTS, "--ctx-size", CLIENTS * CONTEXT, "--cache-ram", 0]
        return ["--model", as_gguf(Path(folder), weights), "--threads", threads, "--flash-attn", "on", *sizes]
    names = ["--served-model-name", "model", "--dtype", weights]
    return ["serve", folder, *names, "--max-model-len", CONTEXT, "--no-enable-prefix-caching"]


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    process.wait()


class Server:
    def __init__(self, folder: str, weights: str, threads: int, reuse: bool) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        command = [program(), *arguments(folder, weights, threads, reuse), "--host", "127.0.0.1", "--port", self.port]
        words, quiet = list(map(str, command)), subprocess.DEVNULL
        self.process = subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet, env=os.environ | environment())
        weakref.finalize(self, stop, self.process)
        deadline = time.monotonic() + PATIENCE
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"it did not start: {' '.join(words)}")
            time.sleep(0.1)

    def is_ready(self) -> bool:
        try:
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False


def complete(port: int, body: Json) -> tuple[float, int]:
    """The wait for the first token, and how many there were. Only the last events are parsed, to spare the cores."""
    start = time.perf_counter()
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"})
    reply = connection.getresponse()
    if reply.status != 200:
        raise RuntimeError(f"status {reply.status}: {reply.read()[:300]!r}")
    events = reply.read1()
    wait = time.perf_counter() - start
    events += reply.read()
    connection.close()
    last = [line for line in events.splitlines() if b"completion_tokens" in line][-1]
    return wait, json.loads(last.removeprefix(b"data:"))["usage"]["completion_tokens"]


def about() -> str:
    return remembered("versions", program(), version) if KIND != "simak" else ""  # vLLM takes long to say.


def version() -> str:
    said = subprocess.run([program(), "--version"], capture_output=True, text=True, check=True)
    lines = (said.stdout + said.stderr).splitlines()
    return f"{Path(program()).name} {next(line for line in lines if line[:1].isdigit() or 'version:' in line)}"


def time_clients(request: Json) -> Json:
    weights = request.get("weights") or request.get("precision", "bf16")
    port = loaded(Server, request["model"], weights, request["threads"], request.get("reuse", False)).port

    def ask(prompt: list[int], length: int) -> tuple[float, int]:
        body = {"model": "model", "prompt": prompt, "max_tokens": length, "temperature": 0, "stream": True}
        if KIND == "simak":  # Replies that are held to a length loop, which would flatter speculation.
            body["speculate"] = False
        exact = {"min_tokens": length} if KIND == "simak" else EXTRAS[KIND]
        return complete(port, body | {"stream_options": {"include_usage": True}} | request.get("body", exact))

    with ThreadPoolExecutor(request["clients"]) as clients:
        start = time.perf_counter()
        waits, counts = zip(*clients.map(ask, request["prompts"], request["lengths"]), strict=True)
        return {"seconds": time.perf_counter() - start, "waits": waits, "amount": sum(counts), "sample": sum(counts)}


def decoder(request: Json) -> Json:
    prompts, steps = request["prompts"], request["steps"]
    reply = time_clients(request | {"clients": len(prompts), "lengths": [steps + 1] * len(prompts)})
    return {"seconds": reply["seconds"] - (max(reply["waits"]) if steps else 0)}


if __name__ == "__main__":
    serve(about, {"clients": time_clients, "decoder": decoder})
