"""How far each engine is from float32 in each precision. None of it depends on timing, so peers' figures are kept."""

import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sacrebleu.metrics import CHRF

from bench import rivals, texts
from bench.command import inspect, run_command
from bench.decoding import tokenizer_of
from bench.gguf_files import as_gguf, tensor_bytes
from bench.limits import MB, check
from bench.machine import digest, made, remembered
from bench.models import BART, FLAN, MINILM, SMOL, T5, folder_of, short_name
from bench.race import Contender, Session
from bench.worker import Json, WorkerError
from bench.workloads import TRANSLATE, most_tokens

LINE_TOKENS = 256
COSINE = {"bf16": 0.9999, "int8": 0.999, "int4": 0.99}
CHRF_LOSS = {"int8": 0.3, "int4": 1.0}
SEQUENCE_KL = {"bf16": 0.002, "int8": 0.01}
MOST_BITS = 5.5
SENTENCES = {T5: 790, FLAN: 320}


def simak(command: str, model: str, precision: str, inputs: Sequence[str | Json], *options: str) -> list[Json]:
    return run_command([command, str(folder_of(model)), f"--precision={precision}", *options], inputs).lines


def in_f32(command: str, model: str, inputs: Sequence[str | Json], field: str, *options: str) -> list[Any]:
    """simak's own, which the tests hold to within 1e-3 of `transformers`."""
    key = [command, model, inputs, options]
    return remembered("f32", key, lambda: [line[field] for line in simak(command, model, "f32", inputs, *options)])


def of_peers(peers: Sequence[Contender], request: Json, session: Session) -> Iterator[tuple[str, Json | None]]:
    """Each one's reply in each format of its weights, or None if it would not run."""
    for peer in peers:
        formats = {mode.get("weights"): mode for mode in reversed(peer.modes)}
        if peer.engine == "pytorch":  # Its float32 is the reference, and it has no quantised format.
            continue
        for weights, mode in reversed(formats.items()):
            name, whole = f"{peer.name} {weights or ''}".strip(), request | peer.settings | mode
            if peer.target or session.wants(peer.name):
                try:
                    yield name, remembered("accuracy", [name, whole], lambda: session.workers.ask(peer.engine, whole))  # noqa: B023
                except WorkerError as error:
                    print(f"  {name} would not run: {error}", file=sys.stderr)
                    yield name, None
        session.workers.close()


def with_peers(line: Json, replies: Iterator[tuple[str, Json | None]], describe: Callable[[Json], str]) -> Json:
    return line | {"peers": [f"{name}: {describe(reply) if reply else 'would not run'}" for name, reply in replies]}


def mean_divergence(lines: list[Json]) -> Json:
    weights = [line["positions"] for line in lines]
    return {name: np.average([line[name] for line in lines], weights=weights) for name in ("kl", "top1_agreement")}


def kl_text(result: Json) -> str:
    return f"{result['kl']:.2g}, {result['top1_agreement']:.1%}"


def decoder_kl(model: str, precision: str, session: Session) -> list[Json]:
    folder, length = folder_of(model), 8 if session.quick else LINE_TOKENS
    prompts = [tokenizer_of(model).encode(text).ids[:length] for text in texts.held_out()]
    request = {"task": "divergence", "model": str(folder), "prompts": prompts, "context": LINE_TOKENS}

    def save(file: Path) -> None:
        session.workers.ask("pytorch", request | {"dtype": "float32", "save": str(file)})

    request |= {"reference": str(made(f"accuracy/{digest(request)}.npy", save)), "precision": precision}
    peers = rivals.decoders(precision, 1) if model == SMOL else rivals.llama(precision, 1)
    replies = list(of_peers(peers, request, session))
    name, theirs = replies[0]
    if theirs is None:
        raise WorkerError(f"{name} sets the bound")
    bound, terms = {
        "bf16": (0.002, "0.002"),
        "int8": (2 * theirs["kl"], f"{2 * theirs['kl']:.2g}: twice Q8_0's"),
        "int4": (theirs["kl"], "Q4_K_M's"),
    }[precision]

    def line(title: str, *options: str) -> Json:
        inputs = [{"token_ids": ids} for ids in prompts]
        ours = mean_divergence(simak("score", model, precision, inputs, "--against=f32", *options))
        return check(f"{title}, `{precision}`", kl_text(ours), terms, bool(ours["kl"] <= bound))

    title = f"KL and top-1 agreement, {short_name(model)}"
    lines = [with_peers(line(title), iter(replies), kl_text)]
    if precision != "bf16":
        lines.append(line("The same with an 8-bit KV cache", "--kv-precision=int8") | {"limit": ""})
    if precision == "int4":
        sizes, most = inspect(folder, precision), tensor_bytes(as_gguf(folder, "Q4_K_M"))
        bits = 8 * sizes["weight_bytes"] / sizes["parameters"]
        measured = f"{sizes['weight_bytes'] / MB:.1f} MB, {bits:.2f} bits each"
        met = sizes["weight_bytes"] <= most and bits <= MOST_BITS
        lines.append(check("Its weights", measured, f"Q4_K_M's {most / MB:.1f} MB, and {MOST_BITS} bits", met))
    return lines


def text_request(task: str, model: str, precision: str, inputs: list[str]) -> Json:
    request = {"task": task, "model": str(folder_of(model)), "precision": precision, "texts": inputs}
    return request | {"outputs": True, "most tokens": most_tokens(model)}


def cosine(model: str, precision: str, session: Session) -> list[Json]:
    inputs = texts.fortunes()[-(4 if session.quick else 200) :]
    reference = np.array(in_f32("embed", model, inputs, "embedding", "--truncate"))

    def cosines(vectors: Any) -> Any:
        return (reference * vectors).sum(1) / np.linalg.norm(reference, axis=1) / np.linalg.norm(vectors, axis=1)

    def describe(reply: Json) -> str:
        return f"{cosines(reply['outputs']).mean():.5f}, {cosines(reply['outputs']).min():.5f}"

    ours = [line["embedding"] for line in simak("embed", model, precision, inputs, "--truncate")]
    title = f"Mean and least cosine of {len(inputs)} embeddings, {short_name(model)}, `{precision}`"
    met = bool(cosines(ours).min() >= COSINE[precision])
    line = check(title, describe({"outputs": ours}), f"{COSINE[precision]} for each", met)
    peers = rivals.encoders(precision, (8,)) if model == MINILM else []
    return [with_peers(line, of_peers(peers, text_request("embed", model, precision, inputs), session), describe)]


def ranking(model: str, precision: str, session: Session) -> list[Json]:
    query, inputs = "What is the meaning of life?", texts.sentences()[-(4 if session.quick else 300) :]
    options = (f"--query={query}", "--logit")
    reference = np.array(in_f32("rerank", model, inputs, "score", *options))

    def describe(reply: Json) -> str:
        scores, pairs = np.array(reply["outputs"]), np.triu_indices(len(inputs), 1)
        kept = np.equal(*(np.greater.outer(values, values)[pairs] for values in (scores, reference)))
        return f"{np.abs(scores - reference).mean():.2g}, {kept.mean():.2%}"

    ours = [line["score"] for line in simak("rerank", model, precision, inputs, *options)]
    title = f"Mean error of {len(inputs)} logits, and pairs kept in order, {short_name(model)}, `{precision}`"
    request = text_request("rerank", model, precision, inputs) | {"query": query}
    replies = of_peers(rivals.encoders(precision, (16,)), request, session)
    return [with_peers(check(title, describe({"outputs": ours})), replies, describe)]


def sequence_kl(model: str, precision: str, session: Session) -> list[Json]:
    """Flan-T5 is scored on translations by people, and BART on its own summaries."""
    if model == BART:
        sources = texts.passages(1 if session.quick else 6, 150)
        targets = in_f32("generate", model, sources, "text", "--beams=1", "--max-tokens=64")
    else:
        pairs = texts.translations()[: 2 if session.quick else 48]
        sources, targets = [TRANSLATE + source for source, _ in pairs], [target for _, target in pairs]
    inputs = [{"text": source, "target": target} for source, target in zip(sources, targets, strict=True)]
    ours, bound = mean_divergence(simak("score", model, precision, inputs, "--against=f32")), SEQUENCE_KL.get(precision)
    title = f"KL and top-1 agreement, {short_name(model)}, `{precision}`"
    return [check(title, kl_text(ours), str(bound or ""), bool(ours["kl"] <= (bound or 0)))]


def translation(model: str, precision: str, session: Session) -> list[Json]:
    pairs = texts.translations()[: 4 if session.quick else SENTENCES[model]]
    inputs, german = [TRANSLATE + source for source, _ in pairs], [target for _, target in pairs]
    options = ("--beams=1", "--temperature=0", "--max-tokens=64")
    reference = in_f32("generate", model, inputs, "text", *options)

    def change(outputs: list[str], part: slice = slice(None)) -> float:
        new, old = (CHRF().corpus_score(lines[part], [german[part]]).score for lines in (outputs, reference))
        return new - old

    def describe(reply: Json) -> str:
        count = min(len(pairs), 40)
        parts = [change(reply["outputs"], slice(first, None, count)) for first in range(count)]
        return f"{change(reply['outputs']):+.2f} ± {2 * statistics.stdev(parts) / count**0.5:.2f}"

    ours = [line["text"] for line in simak("generate", model, precision, inputs, *options)]
    score, bound = CHRF().corpus_score(reference, [german]).score, CHRF_LOSS.get(precision)
    title = (
        f"Change from a chrF of {score:.1f}, {len(pairs)} paragraphs into German, {short_name(model)}, `{precision}`"
    )
    line = check(title, describe({"outputs": ours}), str(bound or ""), abs(change(ours)) <= (bound or 0))
    request = text_request("generate", model, precision, inputs) | {"beams": 1, "max_tokens": 64}
    peers = rivals.translators(precision, (32,)) if model == T5 and precision != "bf16" else []
    return [with_peers(line, of_peers(peers, request, session), describe)]
