"""Measures simak against `transformers` over whole vocabularies, and prints the table of docs/models.md.

[SIMAK_BUILD=build] python tests/reference/measure_real.py [ID_PATTERN...]
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from divergence import least_cosine, mean_kl
from oracle import Floats, Json, Line, Oracle
from record_real import DOCUMENT_LINES, PAIR_LINES, SENTENCE_LINES, chosen_models, download

SIMAK = Path(os.environ.get("SIMAK_BUILD", Path(__file__).resolve().parents[2] / "build")) / "simak"


def run_simak(command: str, folder: Path, lines: list[Line], *options: str) -> list[Json]:
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch) / "inputs.jsonl"
        inputs.write_text("".join(json.dumps(line) + "\n" for line in lines))
        arguments = [str(SIMAK), command, str(folder), "--input", str(inputs), "--json", *options]
        output = subprocess.run(arguments, stdout=subprocess.PIPE, check=True).stdout
    # A whole vocabulary at every position is too much for lists of Python floats, so numpy reads that field.
    return [parse(line) for line in output.splitlines()]


def parse(line: bytes) -> Json:
    before, found, after = line.partition(b'"top_logprobs":')
    if not found:
        return dict(json.loads(line))
    table, _, rest = after.partition(b"]]]")
    pairs = np.fromstring(table.translate(None, b"[]"), sep=",").reshape(-1, 2)
    return {**json.loads(before + found + b"null" + rest), "top_logprobs": pairs}


def simak_logprobs(folder: Path, line: Line, precision: str, shape: tuple[int, ...]) -> Floats:
    [result] = run_simak("score", folder, [line], "--precision", precision, "--top-logprobs", str(shape[1]))
    pairs = result["top_logprobs"].reshape(*shape, 2)
    table = np.full(shape, np.nan, np.float32)
    np.put_along_axis(table, pairs[..., 0].astype(int), pairs[..., 1], axis=1)
    return table


def language_model_cells(exact: Oracle, coarse: Oracle) -> list[str]:
    counts, errors, ours, theirs = [], [], [], []
    for line in PAIR_LINES if exact.has_encoder else DOCUMENT_LINES:
        expected = exact.score(line)[1]
        counts.append(len(expected))
        errors.append(np.abs(simak_logprobs(exact.folder, line, "f32", expected.shape) - expected).max())
        ours.append(mean_kl(expected, simak_logprobs(exact.folder, line, "bf16", expected.shape)))
        theirs.append(mean_kl(expected, coarse.score(line)[1]))
    divergences = (f"KL {np.average(values, weights=counts):.1e}" for values in (ours, theirs))
    return [f"{sum(counts)} tokens", f"{np.max(errors):.1e}", *divergences]


def embedder_cells(exact: Oracle, coarse: Oracle) -> list[str]:
    def ours(precision: str) -> Floats:
        results = run_simak("embed", exact.folder, SENTENCE_LINES, "--precision", precision, "--truncate")
        return np.array([result["embedding"] for result in results], np.float32)

    expected = exact.embed(SENTENCE_LINES)
    cosines = (f"cosine {least_cosine(expected, rows):.7f}" for rows in (ours("bf16"), coarse.embed(SENTENCE_LINES)))
    return [f"{len(expected)} texts", f"{np.abs(ours('f32') - expected).max():.1e}", *cosines]


if __name__ == "__main__":
    print("| Model | Measured on | Largest error in `f32` | simak in `bf16` | `transformers` in bf16 |")
    print("|---|---|---|---|---|")
    for model in chosen_models():
        folder = download(model)
        exact, coarse = Oracle(folder), Oracle(folder, torch.bfloat16)
        cells = (language_model_cells if exact.model.can_generate() else embedder_cells)(exact, coarse)
        print("|", " | ".join([model, *cells]), "|", flush=True)
