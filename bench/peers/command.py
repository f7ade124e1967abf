"""simak's command line, from the start of its process to its first byte of output."""

import subprocess
import time

from bench.machine import built
from bench.peers import serve
from bench.worker import Json


def first_token(request: Json) -> Json:
    options = [f"--{name}={request[name]}" for name in ("precision", "threads")]
    command = [built("simak"), "generate", request["model"], "--input=-", "--json", "--max-tokens=1", *options]
    line = f'{{"token_ids": {request["prompts"][0]}}}\n'.encode()
    start = time.perf_counter()
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, "--temperature=0"], stdin=pipe, stdout=pipe, stderr=pipe) as process:
        assert process.stdin and process.stdout and process.stderr
        with process.stdin:
            process.stdin.write(line)
        result = process.stdout.readline()
        seconds, notes = time.perf_counter() - start, process.stderr.read()
    if process.returncode:
        raise RuntimeError((notes or result).decode())
    return {"seconds": seconds, "sample": result.decode()}


if __name__ == "__main__":
    serve(lambda: "", {"decoder": first_token})
