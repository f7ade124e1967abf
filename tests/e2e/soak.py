"""Loads a server on loopback with mixed requests, and checks that it neither errs nor leaks.

Usage: .deps/venv/bin/python tests/e2e/soak.py [--seconds 1200] [--precision int8] [--build build]
"""

import argparse
import collections
import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from served import BERT, FIXTURES, LLAMA, T5, TASKS, read_all, serve, until, user

CLIENTS = 64
MODELS = {
    "llama": LLAMA,
    "gemma": FIXTURES / "models/gemma2",
    "t5": T5,
    "lstm": FIXTURES / "recurrent/lstm-bahdanau",
    "bert": BERT,
    "tagger": TASKS / "bert-tag",
}
# The cache holds a few requests for each model, and the queue less than a round of them.
TIGHT = ["--kv-memory=1400K", "--max-queue=48", "--step-tokens=48", "--threads=2"]
DRAFT = FIXTURES / "models/mistral"  # For the decoders. T5 drafts by look-up alone.
WORDS = ["herons", "nest", "by", "the", "old", "mill", "in", "spring"]
SCHEMA = {"type": "array", "items": {"enum": ["a", 1, None]}, "maxItems": 9}
MALFORMED = [b"", b"{", b'{"prompt": "\xff"}', b"[" * 500, b'{"model": "llama", "prompt": [99999]}', b'{"model": 3}']
NOT_HTTP = [b"\x00\x01\r\n\r\n", b"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"]


def make_request(rng):
    """A path and a body whose answer is always the same. The texts share prefixes."""
    text = "by the old mill " * rng.randrange(5) + " ".join(rng.choices(WORDS, k=rng.randint(1, 6)))
    length = rng.choice([4, 20, 40, 120])
    greedy = {"model": rng.choice(["llama", "llama", "gemma", "t5"]), "max_tokens": length, "temperature": 0}
    sampled = {**greedy, "temperature": 1, "seed": rng.randrange(99)}
    chat = {**sampled, "model": "llama", "messages": user(text)}
    return rng.choice(
        [
            ("completions", {**greedy, "prompt": text, "min_tokens": length, "logprobs": 1}),
            ("completions", {**greedy, "prompt": text[-50:], "num_beams": 3, "max_tokens": 8}),
            ("completions", {**greedy, "prompt": text[-12:], "model": "lstm"}),
            ("completions", {**sampled, "prompt": text, "n": 6, "min_tokens": length}),
            ("chat/completions", {**chat, "stream": True}),
            (
                "chat/completions",
                {**chat, "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
            ),
            ("score", {"model": "llama", "text": text}),
            ("embeddings", {"model": "bert", "input": [text, text[::-1]]}),
            ("tag", {"model": "tagger", "text": text}),
        ]
    )


def substance(text):
    """An answer without what may vary: ids, times, what was cached, and how a stream was cut."""
    if text.startswith("data: "):
        assert text.endswith("data: [DONE]\n\n"), text[-300:]
        choices = [json.loads(event)["choices"][0] for event in re.findall(r"^data: (\{.*)", text, re.M)]
        return "".join(choice["delta"].get("content", "") for choice in choices), choices[-1]["finish_reason"]
    return {key: value for key, value in json.loads(text).items() if key not in {"id", "created", "usage"}}


def act(server, rng, requests):
    """Does one thing as a client, and says what became of it."""
    path, body, expected = rng.choice(requests)
    roll = rng.random()
    if roll < 0.1:
        endless = {"model": "llama", "prompt": "a", "max_tokens": 150, "min_tokens": 150, "stream": roll < 0.05}
        with server.begin(*rng.choice([(path, body), ("/v1/completions", endless)])):
            time.sleep(rng.random() / 20)
        return "cancelled"
    if roll < 0.18:
        response = server.request(path, rng.choice(MALFORMED))
        assert response.status in {400, 429} and json.loads(response.text)["error"]["message"], response.text
        return "malformed"
    if roll < 0.2:
        with server.connect() as connection:
            connection.sendall(rng.choice(NOT_HTTP))
            assert read_all(connection).startswith(b"HTTP/1.1 400")
        return "malformed"
    response = server.request(path, body)
    if response.status == 429:
        return "busy"
    assert response.status == 200, response.text
    assert substance(response.text) == expected, (path, body)
    return "answered"


def resident_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


def soak(simak, seconds, period, precision, distinct=300):
    """Every `period` seconds, all the clients act at once. Returns the counts, and the memory after each round."""
    rng = random.Random(0)
    numbers = [
        "--precision",
        precision,
        "--kv-precision",
        "int8" if precision == "int4" else "auto",
        "--no-weight-cache",
    ]
    with serve(simak, *numbers, "--no-prefix-reuse", "--threads=1", **MODELS) as alone:
        requests = [(f"/v1/{path}", body) for path, body in (make_request(rng) for _ in range(distinct))]
        responses = [
            alone.request(path, body | {"speculate": False} if "max_tokens" in body else body)
            for path, body in requests
        ]
        assert [response.text for response in responses if response.status != 200] == []
        requests = [(*request, substance(reply.text)) for request, reply in zip(requests, responses, strict=True)]

    counts, memory = collections.Counter(), []
    with serve(simak, *numbers, *TIGHT, "--draft", DRAFT, **MODELS) as server, ThreadPoolExecutor(CLIENTS) as clients:
        end = time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            seeds = [rng.random() for _ in range(CLIENTS)]
            counts.update(clients.map(lambda seed: act(server, random.Random(seed), requests), seeds))
            memory.append(resident_megabytes(server))
            time.sleep(max(0, start + period - time.monotonic()))
        until(lambda: not any(map(server.metric, ["queue_inputs", "jobs_running", "jobs_waiting", "kv_pages"])))
        assert server.metric("requests_total", '"500"') == 0
        assert "Sanitizer" not in server.log(), server.log()[server.log().find("WARNING") :][:5000]
        for name in "preemptions", "drafted_tokens", "accepted_tokens":
            counts[name] = int(server.metric(f"{name}_total"))
    return counts, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=1200)
    parser.add_argument("--period", type=float, default=2, help="seconds from one round of requests to the next")
    parser.add_argument("--precision", default="int8", help="int4 goes with an int8 KV cache")
    parser.add_argument("--build", type=Path, default=FIXTURES.parents[1] / "build")
    options = parser.parse_args()
    simak = SimpleNamespace(path=options.build.resolve() / "simak")
    counts, memory = soak(simak, options.seconds, options.period, options.precision)
    quarters = [max(memory[len(memory) * i // 4 : len(memory) * (i + 1) // 4], default=0) for i in range(4)]
    print(dict(counts), "most resident MB in each quarter:", *(f"{size:.1f}" for size in quarters))
    assert counts["preemptions"] > 0, "the cache was never short"
    assert counts["drafted_tokens"] > counts["accepted_tokens"] > 0, "no draft was right, or none was wrong"
    # The allocator keeps what the busiest round has needed, which takes some minutes to settle.
    assert options.seconds < 600 or quarters[3] <= 1.05 * quarters[1], "the memory grows"


if __name__ == "__main__":
    main()
