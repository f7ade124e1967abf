"""The server with clients that leave, crowd it or outlast it."""

import contextlib
import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from served import LEGACY_IS_MEANT, LLAMA, llama_with, read_all, serve, until
from soak import soak

pytestmark = LEGACY_IS_MEANT

PATH = "/v1/completions"
LENGTH = 1 << 17  # Even the tiny model takes far longer over this many tokens than a test does.
ENDLESS = {"prompt": "a", "max_tokens": LENGTH - 2, "min_tokens": LENGTH - 2}
HUGE = {"prompt": "b" * (LENGTH - 2), "max_tokens": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return llama_with(tmp_path_factory.mktemp("models") / "long", context=LENGTH)


@pytest.fixture(scope="module")
def server(simak, folder):
    with serve(simak, "--kv-memory=2G", "--threads=1", "--step-tokens=256", long=folder) as running:
        yield running


def is_idle(server):
    return not any(server.metric(name) for name in ("queue_inputs", "jobs_running", "jobs_waiting", "kv_pages"))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("phase", ["queued", "prefill", "decode"])
def test_a_client_that_leaves_frees_its_pages(server, simak, folder, phase, stream):
    left, written = server.metric("requests_total", '"499"'), server.metric("completion_tokens_total")
    logged = len(server.log())
    with contextlib.ExitStack() as stack:
        if phase == "queued":  # An older prompt takes the whole of each step.
            stack.enter_context(server.begin(PATH, HUGE))
            until(lambda: server.metric("jobs_running") == 1)
        for number in range(9):
            tokens = server.metric("completion_tokens_total")
            fresh = {**HUGE, "prompt": f"{number}{stream:d}{HUGE['prompt'][2:]}"}
            steps = server.metric("steps_total")
            with server.begin(PATH, {**(fresh if phase == "prefill" else ENDLESS), "stream": stream}):
                until(lambda: server.metric("jobs_waiting" if phase == "queued" else "kv_pages") > 0)
                until(lambda steps=steps: server.metric("steps_total") > steps + 1)
            # A request is counted once it has been cancelled. Only the step that had begun may follow.
            until(lambda count=left + number + 1: server.metric("requests_total", '"499"') == count)
            at_cancel = server.metric("steps_total")
            until(lambda: server.metric("jobs_waiting") == 0 if phase == "queued" else is_idle(server))
            assert phase == "queued" or server.metric("steps_total") <= at_cancel + 2
            tokens = server.metric("completion_tokens_total") - tokens
            assert tokens >= 2 if phase == "decode" else tokens == 0
    until(lambda: is_idle(server))
    until(lambda: server.metric("requests_total", '"499"') == left + 9 + (phase == "queued"))
    until(lambda: server.log()[logged:].count("status=499") == 9 + (phase == "queued"))
    in_log = re.findall(r"status=499 .* completion_tokens=(\d+)", server.log()[logged:])
    assert sum(map(int, in_log)) == server.metric("completion_tokens_total") - written
    [cold] = simak.json("generate", folder, "b" * 70, "--raw", "--max-tokens=16")
    assert server.json(PATH, {"prompt": "b" * 70})["choices"][0]["text"] == cold["text"]


def test_health_answers_beside_256_streams_and_200_idle_connections(server):
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(server.connect()) for _ in range(200)]
        streams = [stack.enter_context(server.begin(PATH, {**ENDLESS, "stream": True})) for _ in range(256)]
        for connection in streams:
            seen = b""
            while b"data: " not in seen:
                seen += (more := connection.recv(4096))
                assert more
        assert server.json("/health") == {"status": "ok"}
        assert server.metric("jobs_running") == 256
        idle[0].sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert read_all(idle[0]).startswith(b"HTTP/1.1 200")
    until(lambda: is_idle(server))


def test_none_is_lost_when_the_cache_runs_out(simak):
    prompts = [f"{number} herons" for number in range(24)]
    expected = simak.json("generate", LLAMA, *prompts, "--raw", "--max-tokens=200", "--min-tokens=200")
    with serve(simak, "--kv-memory=160K", llama=LLAMA) as small, ThreadPoolExecutor(6) as pool:

        def texts(some):
            reply = small.openai.completions.create(
                model="llama", prompt=some, max_tokens=200, extra_body={"min_tokens": 200}
            )
            return [choice.text for choice in reply.choices]

        replies = pool.map(texts, (prompts[first : first + 4] for first in range(0, 24, 4)))
        assert [text for reply in replies for text in reply] == [line["text"] for line in expected]
        assert small.metric("preemptions_total") > 0
        until(lambda: is_idle(small))
        assert "--kv-memory" in small.error(PATH, {"prompt": "a", "max_tokens": 500, "num_beams": 16})["message"]

        assert small.metric("completion_tokens_total") == 24 * 200
        assert small.metric("prompt_tokens_total") == sum(line["usage"]["prompt_tokens"] for line in expected)
        for histogram in ("time_to_first_token_seconds", "time_per_token_seconds"):
            assert small.metric(f"{histogram}_count") == small.metric(f"{histogram}_bucket", "+Inf") == 24


@pytest.mark.parametrize("precision", ["bf16", "int4"])
def test_a_short_soak(simak, precision):
    counts, _ = soak(simak, seconds=1, period=0, precision=precision, distinct=60)
    assert min(counts[outcome] for outcome in ["answered", "cancelled", "malformed"]) > 0


def test_a_full_queue_says_when_to_come_back(simak, folder):
    with serve(simak, "--max-queue=2", "--threads=1", long=folder) as small:
        with small.begin(PATH, {**ENDLESS, "n": 2}):
            until(lambda: small.metric("queue_inputs") == 2)
            with pytest.raises(openai.RateLimitError) as refused:
                small.openai.completions.create(model="long", prompt="a", stream=True)
            assert refused.value.response.headers["Retry-After"] == "1"
            assert small.json("/health")
        until(lambda: is_idle(small))
        assert len(small.json(PATH, {"prompt": ["a"] * 5})["choices"]) == 5


def test_connections_have_a_limit(simak):
    with serve(simak, "--max-connections=2", llama=LLAMA) as small:
        with small.connect(), small.connect(), small.connect() as third:
            assert read_all(third).startswith(b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\n")
        until(lambda: small.request("/health").status == 200)


def test_a_client_that_stops_reading_is_cut_off(simak, folder):
    body = {**ENDLESS, "stream": True, "n": 64, "logprobs": 20}
    with serve(simak, "--client-timeout=1", "--threads=1", long=folder) as strict, strict.begin(PATH, body):
        until(lambda: strict.metric("requests_total", '"499"') == 1)
        until(lambda: is_idle(strict))


def test_sigterm_lets_a_request_that_has_begun_end(simak):
    body = json.dumps({"prompt": "a", "stream": True}).encode()
    with serve(simak, llama=LLAMA) as ending, ending.connect() as idle, ending.connect() as begun:
        begun.sendall(f"POST {PATH} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        assert begun.recv(4096).startswith(b"HTTP/1.1 100")
        ending.process.send_signal(signal.SIGTERM)
        assert read_all(idle) == b""
        begun.sendall(body)
        answer = read_all(begun)
        assert b"Connection: close" in answer
        assert answer.endswith(b"data: [DONE]\n\n\r\n0\r\n\r\n")
        assert ending.process.wait() == 0


def test_what_outlasts_the_shutdown_ends_with_an_error(simak, folder):
    with serve(simak, "--shutdown-timeout=0", "--threads=1", long=folder) as ending, ending.begin(PATH, HUGE) as whole:
        until(lambda: ending.metric("jobs_running") == 1)
        streams = [
            ending.openai.completions.create(model="long", prompt=HUGE["prompt"], stream=True),
            ending.openai.responses.create(model="long", input="c" * (LENGTH // 2), stream=True),
        ]
        ending.process.send_signal(signal.SIGTERM)
        for stream in streams:
            with pytest.raises(openai.APIError, match="shutting down"):
                list(stream)
        assert read_all(whole).startswith(b"HTTP/1.1 503")
        assert ending.process.wait() == 0
