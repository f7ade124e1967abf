"""Each feature on an input and on ten times as much, through Python, the command and HTTP.

The models are tiny, so that nothing hides behind their arithmetic. Times are CPU times, with one thread for the engine.
An interface's is that of the thread that serves the caller: it reads the request, tokenizes, and writes the result.
"""

import http.client
import json
import random
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from bench import python_api, texts
from bench.machine import ROOT, built, made
from bench.models import SIZE_NAMES, SMOL, config_of, folder_of, llama_shapes
from bench.race import Session
from bench.report import figure
from bench.serving import PEOPLE
from bench.worker import Json, WorkerError

FIXTURES = ROOT / "tests/fixtures"
VOCABULARY = 150_000
HEADER = ("Feature", "Input", "Engine, ms", "Python adds", "The command adds", "HTTP adds")
ENGINE_OPTIONS = ("--threads=1", "--no-prefix-reuse")
#: Does the work once, and gives the seconds of the engine and of the interface.
Timer = Callable[[], tuple[float, float]]


@dataclass(frozen=True)
class Feature:
    title: str
    model: Path
    task: str
    size: int
    items: str  # What `size` counts.
    inputs: Callable[[int], list[Json]]  # As in JSON Lines.
    options: Callable[[int], Json] = lambda size: {}  # As in Python, but for `stream` and `save`.


def write_wide_llama(folder: Path) -> None:
    """SmolLM2's tokens and pairs of them. Its logits deviate by 3, so about 4% of the tokens hold 90% of the mass."""
    folder.mkdir()
    config = config_of(folder_of(SMOL)) | dict(zip(SIZE_NAMES.split(), (16, 16, 2, 1, 1, VOCABULARY), strict=True))
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    normal = partial(np.random.default_rng(0).normal, 0, 3 / 16**0.5)
    shapes = llama_shapes(config) | {"lm_head.weight": (VOCABULARY, 16)}
    weights = {name: np.float32(normal(shape) if shape[1:] else np.ones(shape)) for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")

    tokenizer = json.loads((folder_of(SMOL) / "tokenizer.json").read_text())
    ids, draw = tokenizer["model"]["vocab"], random.Random(0)
    starts = list(ids)[len(tokenizer["added_tokens"]) :]
    ends = [token for token in starts if token.isascii() and len(token) < 4]
    while len(ids) < VOCABULARY:
        ids.setdefault(draw.choice(starts) + draw.choice(ends), len(ids))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    shutil.copyfile(folder_of(SMOL) / "tokenizer_config.json", folder / "tokenizer_config.json")


def phrases(count: int, end: str = "") -> list[Json]:
    return [{"text": text[:24] + end} for text in islice(cycle(texts.sentences()), count)]


def document(characters: int) -> list[Json]:
    """A character is a token of the tiny checkpoints."""
    return [{"text": " ".join(islice(cycle(texts.sentences()), characters // 20 + 1))[:characters]}]


def conversation(turns: int) -> list[Json]:
    roles = zip(cycle(("user", "assistant")), phrases(turns + 1), strict=False)
    return [{"messages": [{"role": role, "content": line["text"]} for role, line in roles]}]


def generation() -> Iterator[Feature]:
    model = made("random-wide", write_wide_llama)

    def writing(title: str, **settings: Any) -> Feature:
        def options(size: int) -> Json:
            lengths = {"max_tokens": size} | ({} if "schema" in settings else {"min_tokens": size})
            return {"raw": True, "seed": 0, "speculate": False} | lengths | settings

        return Feature(title, model, "generate", 32, "new tokens", lambda size: phrases(1), options)

    stops = [f" stop {number}" for number in range(16)]
    yield writing(f"Greedy, over {VOCABULARY:,} tokens")
    yield writing("Streamed", stream=True)
    yield writing("Sampling from all", temperature=1, top_k=0)
    yield writing("Top-k 50", top_k=50)
    yield writing("Top-p 0.9", top_k=0, top_p=0.9)
    yield writing("Min-p 0.05", top_k=0, min_p=0.05)
    yield writing("Penalties", repetition_penalty=1.2, presence_penalty=0.5, frequency_penalty=0.5, no_repeat_ngram=3)
    yield writing("Log-probabilities, top 20", top_logprobs=20)
    yield writing("A schema", schema=PEOPLE)
    yield writing("16 stop strings", stop=stops)
    yield writing("4 beams, with those", beams=4, stop=stops)
    yield Feature("A chat template", model, "generate", 20, "turns", conversation, lambda size: {"max_tokens": 1})
    yield Feature("`score`, top 20", model, "score", 100, "characters", document, lambda size: {"top_logprobs": 20})
    yield Feature("`tokenize`", model, "tokenize", 20_000, "characters", document)


def tasks() -> Iterator[Feature]:
    def on(model: str, title: str, size: int, items: str, inputs: Callable[[int], list[Json]], **given: Any) -> Feature:
        return Feature(title, FIXTURES / model, title.split("`")[1], size, items, inputs, lambda size: given)

    def series(count: int) -> list[Json]:
        return [{"values": [[step / 7, number % 9, 0.5] for step in range(7)]} for number in range(count)]

    yield on("models/bert", "`embed`", 200, "texts", phrases)
    yield on("tasks/models/bert-rerank", "`rerank`", 200, "texts", phrases, query="Who won?")
    yield on("tasks/models/bert-classify", "`classify`", 200, "texts", phrases)
    yield on("tasks/models/bart-classify", "`classify`, 3 labels", 20, "texts", phrases, labels=["a", "b", "c"])
    yield on("tasks/models/bert-fill", "`fill`", 200, "texts", partial(phrases, end="<mask>"))
    yield on("tasks/models/bert-tag", "`tag`", 5000, "tokens", document)
    yield on("tasks/models/bert-answer", "`answer`", 5000, "tokens", document, question="Who won?")
    yield on("models/bert", "`attention`", 32, "tokens", document)
    yield on("models/bert", "`attention`, as a page", 32, "tokens", document, save="maps.html")
    yield on("recurrent/predict-gru", "`predict`, GRU", 200, "series", series)
    yield on("recurrent/classify-lstm-pooling", "`classify`, LSTM", 200, "texts", phrases)
    yield on("recurrent/gru-bahdanau", "`generate`, GRU", 50, "texts", phrases, max_tokens=16, min_tokens=16)


def architectures() -> Iterator[Feature]:
    """Their checkpoints have odd sizes of heads and groups, and windows of 9 to 37 keys."""
    writing = {"raw": True, "max_tokens": 8, "min_tokens": 8, "beams": 1}
    for folder in sorted(FIXTURES.glob("models/*")):
        if folder.name == config_of(folder)["model_type"]:
            feature = Feature(folder.name, folder, "embed", 9, "tokens", lambda size: document(size) * 32)
            generates = (folder / "generation_config.json").exists()
            yield replace(feature, task="generate", options=lambda size: writing) if generates else feature


@cache
def package() -> tuple[Any, object]:
    """With the folder that it lives in."""
    folder = tempfile.TemporaryDirectory()
    return python_api.install(folder.name), folder


@contextmanager
def in_python(feature: Feature, size: int) -> Iterator[Timer | None]:
    (simak, _), inputs, options = package(), feature.inputs(size), dict(feature.options(size))
    streams, name = options.pop("stream", False), options.pop("save", None)

    def timer() -> tuple[float, float]:
        whole, own = time.process_time(), time.thread_time()
        for result in model.stream(*inputs, **options) if streams else model.map(feature.task, inputs, **options):
            if isinstance(result, Exception):
                raise WorkerError(str(result))
            if name:
                result.save(Path(folder, name))
        own = time.thread_time() - own
        return time.process_time() - whole - own, own

    with tempfile.TemporaryDirectory() as folder, simak.load(feature.model, threads=1, reuse_prefixes=False) as model:
        yield timer


def thread_seconds(process: int) -> list[float]:
    """The oldest thread's first."""
    time.sleep(0.002)  # A thread's count is exact once it sleeps.
    threads = sorted(Path(f"/proc/{process}/task").iterdir(), key=lambda thread: int(thread.name))
    return [int((thread / "schedstat").read_text().split()[0]) / 1e9 for thread in threads]


@contextmanager
def started(*arguments: str) -> Iterator[Any]:
    pipes: Json = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([built("simak"), *arguments], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def time_process(process: int, caller: int, work: Callable[[], object]) -> tuple[float, float]:
    before = thread_seconds(process)
    work()
    taken = [after - start for after, start in zip(thread_seconds(process), before, strict=True)]
    return sum(taken) - taken[caller], taken[caller]


def flags_of(options: Json) -> Iterator[str]:
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            text = "off" if value is False else value if isinstance(value, str) else json.dumps(value)
            yield f"--{name.replace('_', '-')}" + ("" if value is True else f"={text}")


@contextmanager
def in_command(feature: Feature, size: int) -> Iterator[Timer | None]:
    """One process takes the lines again and again, so its start does not count."""
    inputs, options = feature.inputs(size), feature.options(size)
    if {"stream", "save"} & set(options) or (feature.task == "generate" and "top_logprobs" in options):
        yield None
        return
    lines = "".join(json.dumps(line) + "\n" for line in inputs).encode()

    def work() -> None:
        threading.Thread(target=lambda: (process.stdin.write(lines), process.stdin.flush())).start()
        for line in (process.stdout.readline() for _ in inputs):
            if not line or b'"error":' in line[:40]:
                raise WorkerError(f"{feature.title}: {line.decode()}")

    engine = ENGINE_OPTIONS[: 1 if feature.task in ("predict", "tokenize") else None]
    with started(feature.task, str(feature.model), "--input=-", "--json", *engine, *flags_of(options)) as process:
        work()
        yield partial(time_process, process.pid, 0, work)


def http_request(task: str, inputs: list[Json], options: Json) -> tuple[str, Json]:
    given = [line.get("text") for line in inputs]
    if task != "generate":
        route, field = {"embed": ("embeddings", "input"), "rerank": ("rerank", "documents")}.get(task, (task, "inputs"))
        return route, options | {field: inputs if field == "inputs" else given}
    names = {"beams": "num_beams", "top_logprobs": "logprobs"}
    body = {names.get(name, name): value for name, value in options.items() if name not in ("raw", "schema")}
    if "schema" in options:
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": options["schema"]}}
    return (
        ("chat/completions", body | inputs[0]) if "messages" in inputs[0] else ("completions", body | {"prompt": given})
    )


@contextmanager
def over_http(feature: Feature, size: int) -> Iterator[Timer | None]:
    if "save" in feature.options(size):
        yield None
        return
    route, body = http_request(feature.task, feature.inputs(size), feature.options(size))

    def work() -> None:
        connection.request("POST", f"/v1/{route}", json.dumps(body))
        response = connection.getresponse()
        if (answer := response.read()) and response.status != 200:
            raise WorkerError(f"{feature.title}: {answer.decode()}")

    with started("serve", str(feature.model), "--port=0", *ENGINE_OPTIONS) as process:
        port = int(process.stdout.readline().rpartition(b":")[2])
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            work()
            yield partial(time_process, process.pid, -1, work)


def least_seconds(feature: Feature, size: int, rounds: int) -> list[float | None]:
    """The engine's, and then each interface's, if it has the feature."""
    engine: list[float] = []
    added: list[float | None] = []
    for interface in (in_python, in_command, over_http):
        with interface(feature, size) as timer:
            times = [timer() for _ in range(rounds)] if timer else []
        engine += [seconds for seconds, _ in times]
        added.append(min((seconds for _, seconds in times), default=None))
    return [min(engine), *added]


def measure(feature: Feature, session: Session) -> list[tuple[float | None, ...]]:
    sizes = (2, 4) if session.quick else (feature.size, 10 * feature.size)
    return list(zip(*(least_seconds(feature, size, session.rounds) for size in sizes), strict=True))


def line_of(title: str, feature: Feature, times: list[tuple[Any, ...]]) -> list[str]:
    def cell(seconds: float) -> str:
        return figure(1e3 * seconds) if seconds >= 1e-3 else f"{1e3 * max(seconds, 0):.2f}"

    cells = ("" if pair[0] is None else " → ".join(map(cell, pair)) for pair in times)
    return [title, f"{feature.size:,} → {10 * feature.size:,} {feature.items}", *cells]


def each(features: Callable[[], Iterator[Feature]], session: Session) -> Json:
    return {"table": [HEADER, *(line_of(one.title, one, measure(one, session)) for one in features())]}


def slowest_architectures(session: Session) -> Json:
    lines = []
    for task in ("generate", "embed"):
        times = [(measure(one, session), one) for one in architectures() if one.task == task]
        worst, feature = max(times, key=lambda entry: entry[0][0][1] or 0)
        lines.append(
            line_of(f"`{task}` of 32 texts, the slowest of {len(times)} architectures: {feature.title}", feature, worst)
        )
    return {"table": [HEADER, *lines]}
