"""A server of OpenAI's API on loopback, and its clients. The argument is simak, llama or vllm."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from bench.models import as_gguf
from bench.worker import Json, built, serve

KIND = sys.argv[1]
CLIENTS, CONTEXT = 16, 1024
PATIENCE = 300
#: How each is told to write exactly `max_tokens`, and to use no cached prefix.
EXTRAS: dict[str, Json] = {"llama": {"ignore_eos": True, "cache_prompt": False}, "vllm": {"ignore_eos": True}}


def program() -> str:
    if KIND == "simak":
        return built("simak")
    variable = {"llama": "SIMAK_BENCH_LLAMA_SERVER", "vllm": "SIMAK_BENCH_VLLM"}[KIND]
    if variable not in os.environ:
        raise RuntimeError(f"{variable} is not set")
    return os.environ[variable]


def arguments(folder: str, weights: str, threads: int, reuse: bool) -> list[object]:
    if KIND == "simak":
        return ["serve", f"model={folder}", "--threads", threads, *([] if reuse else ["--no-prefix-reuse"])]
    if KIND == "llama":
        sizes = ["--parallel", CLIENTS, "--ctx-size", CLIENTS * CONTEXT, "--cache-ram", 0]
        return ["--model", as_gguf(Path(folder), weights), "--threads", threads, "--flash-attn", "on", *sizes]
    names = ["--served-model-name", "model", "--dtype", weights]
    return ["serve", folder, *names, "--max-model-len", CONTEXT, "--no-enable-prefix-caching"]


@cache
def port_of(folder: str, weights: str, threads: int, reuse: bool) -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    command = [program(), *arguments(folder, weights, threads, reuse), "--host", "127.0.0.1", "--port", port]
    # vLLM would keep a core for its front end, and report its use.
    vllm = {"VLLM_CPU_NUM_OF_RESERVED_CPU": "0", "VLLM_CPU_KVCACHE_SPACE": "2", "VLLM_NO_USAGE_STATS": "1"}
    quiet = subprocess.DEVNULL
    server = subprocess.Popen(list(map(str, command)), stdin=quiet, stdout=quiet, stderr=quiet, env=os.environ | vllm)
    for _ in range(PATIENCE * 10):
        if server.poll() is not None:
            break
        try:
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return port
        except ConnectionError:
            pass
        time.sleep(0.1)
    raise RuntimeError(f"it did not start: {' '.join(map(str, command))}")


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


def reply_to(request: Json) -> Json:
    if request["task"] == "about" and KIND != "simak":
        said = subprocess.run([program(), "--version"], capture_output=True, text=True, check=True)
        version = next(
            line for line in (said.stdout + said.stderr).splitlines() if line[:1].isdigit() or "version:" in line
        )
        return {"about": f"{Path(program()).name} {version}"}
    if request["task"] != "clients":
        return {"about": "simak serve"}
    port = port_of(request["model"], request.get("weights", ""), request["threads"], request.get("reuse", False))

    def ask(prompt: list[int], length: int) -> tuple[float, int]:
        body = {"model": "model", "prompt": prompt, "max_tokens": length, "temperature": 0, "stream": True}
        exact = {"min_tokens": length} if KIND == "simak" else EXTRAS[KIND]
        return complete(port, body | {"stream_options": {"include_usage": True}} | request.get("body", exact))

    with ThreadPoolExecutor(request["clients"]) as clients:
        start = time.perf_counter()
        waits, counts = zip(*clients.map(ask, request["prompts"], request["lengths"]), strict=True)
        return {"seconds": time.perf_counter() - start, "waits": waits, "amount": sum(counts), "sample": sum(counts)}


if __name__ == "__main__":
    serve(reply_to)
