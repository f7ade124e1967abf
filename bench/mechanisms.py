"""What each of attention's mechanisms gains, against doing without it. docs/attention.md explains them."""

import random
from contextlib import closing

from bench.decoding import decoder_request, prose_tokens
from bench.limits import MB, check
from bench.models import RECURRENT, SMOL, config_of, folder_of
from bench.race import Contender, Race, Session, Work
from bench.rivals import modes
from bench.worker import Json, Worker
from bench.workloads import attention_request

MATERIALISED = {"dtype": "float32", "K and V": "repeated", "materialised": True}
SHARING = {"MHA": "random-mha", "GQA": SMOL, "MQA": "random-mqa"}


def kv_cache(quick: bool) -> Race:
    length = 4 if quick else 512
    work = Work(lambda n: decoder_request(SMOL, 1, length, n), 2 if quick else 32, "steps")
    rival = Contender("simak, recomputing", "simak", settings={"task": "recompute"}, may_shorten=True)
    return Race(f"Decode after {length} tokens with the KV cache, SmolLM2-135M", "tokens/s", work, [rival])


def tiling(quick: bool) -> Race:
    work = Work(lambda n: attention_request(n), 128 if quick else 4096, "tokens", 1024, power=2)
    rival = Contender("Materialised, in PyTorch float32", "pytorch", settings=MATERIALISED)
    return Race(f"Tiled causal attention, {work.size:,} tokens, 9 heads of 64", "GFLOP/s", work, [rival])


def tiling_memory(session: Session) -> list[Json]:
    length = 128 if session.quick else 4096

    def peak(engine: str, store_only: bool) -> int:
        with closing(Worker(engine, session.workers.threads)) as worker:
            worker.ask(attention_request(length) | MATERIALISED | {"store_only": store_only})
            return worker.peak_bytes()

    tiled, whole = (max(peak(engine, False) - peak(engine, True), 0) / MB for engine in ("simak", "pytorch"))
    return [
        check(f"Working memory of attention, {length:,} tokens", f"{tiled:.1f} MB tiled; {whole:,.0f} MB materialised")
    ]


def sharing(quick: bool) -> Race:
    length = 4 if quick else 2048

    def work(model: str) -> Work:
        return Work(lambda n: decoder_request(model, 4, length, n) | {"reuse": True}, 2 if quick else 32, "steps")

    rivals = [Contender(f"simak, {kind}", "simak", work=work(SHARING[kind])) for kind in ("MHA", "MQA")]
    return Race(f"Decode 4 sequences after {length:,} tokens with GQA, 135M shape", "tokens/s", work(SMOL), rivals)


def sharing_bytes(session: Session) -> list[Json]:
    sizes = {
        kind: session.workers.ask("simak", {"task": "describe", "model": str(folder_of(model))})
        for kind, model in SHARING.items()
    }
    measured = "; ".join(f"{kind} {size['kv_bytes'] / 1e3:.1f} kB" for kind, size in sizes.items())
    return [check("KV for a token with 9, 3 and 1 KV heads, 135M shape", measured)]


def paging(session: Session) -> list[Json]:
    draw = random.Random(0)
    lengths = [draw.randint(4, 8) if session.quick else draw.randint(512, 1536) for _ in range(8)]
    request = {
        "task": "clients",
        "model": str(folder_of(SMOL)),
        "clients": 8,
        "lengths": [2 if session.quick else 64] * 8,
    }
    slots = session.workers.ask("simak", request | {"prompts": [prose_tokens()[:length] for length in lengths]})
    paged = 1 - slots["filled_slots"] / slots["allocated_slots"]
    context = config_of(folder_of(SMOL))["max_position_embeddings"]
    reserved = 1 - (sum(lengths) / len(lengths) + 32) / context
    measured = f"{paged:.1%} with pages; reserving {context:,} tokens for each would leave {reserved:.0%}"
    return [check("Unused KV slots, 8 sequences of 512 to 1,600 tokens", measured, "4%", paged < 0.04)]


def recurrent(model: str, count: int, tokens: int, quick: bool) -> Race:
    sizes, draw = RECURRENT[model], random.Random(0)
    ids = range(2, config_of(folder_of(model))["vocab_size"])
    sources = [draw.choices(ids, k=draw.randint(tokens // 2, 3 * tokens // 2)) for _ in range(4 if quick else count)]

    def request(n: int) -> Json:
        return {
            "task": "recurrent",
            "model": str(folder_of(model)),
            "prompts": sources[:n],
            "max_tokens": tokens,
            "amount": n * tokens,
        }

    work = Work(request, len(sources), "sources", max(len(sources) // 32, 1))
    shape = f"{sizes['cell']} with {sizes['attention']} attention, vocabulary {len(ids) + 2:,}"
    batches = modes(("batch", (256, 64, 1024)))
    rivals = [
        Contender("PyTorch float32", "pytorch", 3, batches, {"dtype": "float32"}),
        Contender("PyTorch bf16", "pytorch", 3, batches, {"dtype": "bfloat16"}, may_shorten=True),
    ]
    return Race(f"Decode {work.size:,} sources to {tokens} tokens, {shape}", "tokens/s", work, rivals)
