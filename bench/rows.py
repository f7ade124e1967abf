"""Every row, by name, in the order of the tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

from bench import accuracy, breadth, decoding, limits, mechanisms, python_api, scaling, serving, workloads
from bench.models import BART, DECODERS, FLAN, MINILM, MPNET, RERANKER, SMOL, T5
from bench.race import Race, Session, run_race
from bench.rivals import PRECISIONS
from bench.worker import Json

QUANTISED = PRECISIONS[1:]


@dataclass(frozen=True)
class Row:
    name: str
    run: Callable[[Session], Json]
    group: str = ""  # Rows of one model and precision share their processes.


def race(name: str, make: Callable[[bool], Race], group: str = "") -> Row:
    return Row(name, lambda session: run_race(make(session.quick), session), group)


def checks(name: str, measure: Callable[[Session], list[Json]], group: str = "") -> Row:
    return Row(name, lambda session: {"checks": measure(session)}, group)


def races(
    name: str, model: str, make: Callable[[str, bool], Race], precisions: tuple[str, ...] = PRECISIONS
) -> Iterator[Row]:
    for precision in precisions:
        yield race(f"speed/{name}-{precision}", partial(make, precision), f"{model} {precision}")


def decoder_rows() -> Iterator[Row]:
    def for_shapes(name: str, make: Callable[[str, str, bool], Race], with_8b: bool) -> Iterator[Row]:
        for size, model in DECODERS.items():
            if size != "8b" or with_8b:
                yield from races(
                    f"{name}-{size}", model, partial(make, model), QUANTISED if size == "8b" else PRECISIONS
                )

    for name, length in (("32", 32), ("512", 512), ("8k", decoding.LONG)):
        yield from for_shapes(f"prefill-{name}", partial(decoding.prefill, length), length <= 512)
    for kind in ("chat", "summary", "editing", "code"):
        yield from races(f"reply-{kind}-135m", SMOL, partial(decoding.reply, kind))
    for count in (1, 4, 16, 64):
        yield from for_shapes(f"decode-{count}", partial(decoding.decode, count), count in (1, 16))
    yield from for_shapes("decode-8k", decoding.decode_long, False)
    yield from races("serve-135m", SMOL, serving.mixed)
    yield from for_shapes("start", decoding.start, False)


def other_speed_rows() -> Iterator[Row]:
    for name in workloads.ENCODINGS:
        yield from races(name, workloads.ENCODINGS[name][1], partial(workloads.encode, name))
    for (job, model), sources, beams in product((("translate", T5), ("summarise", BART)), (1, 32), (1, 4)):
        name = f"{job}-{sources}-{'greedy' if beams == 1 else 'beams'}"
        yield from races(name, model, partial(workloads.generate, model, sources, beams))
    for name, task in workloads.TASKS.items():
        for length, count in (("short", task.short), ("long", task.long)):
            if count:
                yield race(
                    f"speed/task-{name}-{length}", partial(workloads.text_task, name, length == "long"), task.model
                )
    for name in workloads.ATTENTION:
        yield race(f"speed/attention-{name}", partial(workloads.attention, name))
    for kind, model in (("BPE", SMOL), ("WordPiece", MINILM), ("Unigram", T5)):
        yield race(f"speed/tokenize-{kind.lower()}", partial(workloads.tokenize, model, kind))


def accuracy_rows() -> Iterator[Row]:
    for name, measure, model in (
        ("kl-135m", accuracy.decoder_kl, SMOL),
        ("kl-gpt2", accuracy.decoder_kl, "openai-community/gpt2"),
        ("kl-distilgpt2", accuracy.decoder_kl, "distilbert/distilgpt2"),
        ("kl-flan", accuracy.sequence_kl, FLAN),
        ("kl-bart", accuracy.sequence_kl, BART),
        ("chrf-t5", accuracy.translation, T5),
        ("chrf-flan", accuracy.translation, FLAN),
        ("cosine-minilm", accuracy.cosine, MINILM),
        ("cosine-mpnet", accuracy.cosine, MPNET),
        ("order-reranker", accuracy.ranking, RERANKER),
    ):
        for precision in PRECISIONS if model in (SMOL, MINILM, RERANKER) else QUANTISED:
            yield checks(f"accuracy/{name}-{precision}", partial(measure, model, precision))


def scaling_rows() -> Iterator[Row]:
    model = DECODERS["1b"]
    for name, make in {
        "prefill-1b": partial(decoding.prefill, 512, model),
        "decode-1-1b": partial(decoding.decode, 1, model),
        "decode-16-1b": partial(decoding.decode, 16, model),
        "decode-1-135m": partial(decoding.decode, 1, SMOL),
        "decode-64-135m": partial(decoding.decode, 64, SMOL),
        "embed": partial(workloads.encode, "embed-mixed"),
        "translate": partial(workloads.generate, T5, 32, 4),
    }.items():
        yield checks(f"scaling/{name}", partial(scaling.serial_share, partial(make, "int8")))


def all_rows() -> Iterator[Row]:
    yield from decoder_rows()
    yield from other_speed_rows()
    yield from accuracy_rows()
    yield race("serve/overhead", serving.overhead, "serve")
    yield race("serve/schema", serving.schema, "serve")
    yield checks("serve/prefix", serving.prefix, "serve")
    yield checks("serve/stall", serving.stall, "serve")
    for name, model in (("135m", SMOL), ("0.5b", DECODERS["0.5b"]), ("minilm", MINILM), ("t5", T5)):
        yield checks(f"limit/memory-{name}", partial(limits.resident_size, model))
    for size, precision in product(("135m", "0.5b"), QUANTISED):
        yield checks(f"limit/quantising-{size}-{precision}", partial(limits.quantising, DECODERS[size], precision))
    yield checks("limit/memory-attention", limits.attention_memory)
    yield checks("limit/many-lines", limits.many_lines)
    yield checks("limit/python", python_api.overhead)
    yield from scaling_rows()
    yield Row("breadth/generation", partial(breadth.each, breadth.generation))
    yield Row("breadth/tasks", partial(breadth.each, breadth.tasks))
    yield Row("breadth/architectures", breadth.slowest_architectures)
    yield race("mechanism/kv-cache", mechanisms.kv_cache)
    yield race("mechanism/tiling", mechanisms.tiling)
    yield checks("mechanism/tiling-memory", mechanisms.tiling_memory)
    yield checks("mechanism/paging", mechanisms.paging)
    yield race("mechanism/sharing", mechanisms.sharing, "sharing")
    yield checks("mechanism/sharing-bytes", mechanisms.sharing_bytes, "sharing")
    for model, count, tokens in (("random-lstm", 8192, 8), ("random-gru", 256, 24)):
        yield race(f"mechanism/recurrent-{model[7:]}", partial(mechanisms.recurrent, model, count, tokens), model)
