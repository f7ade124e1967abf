"""Records references for published models in tests/fixtures/real.

python tests/reference/record_real.py [ID_PATTERN...]
"""

import sys
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import snapshot_download
from oracle import Line
from real_texts import APPLES, DOCUMENTS, FERRY, NEWS, PAIRS, SENTENCES
from recording import Recording

REAL = Path(__file__).resolve().parents[1] / "fixtures/real"
#: Of each distribution, this many of the likeliest tokens are kept; the others count as one.
TOP_TOKENS = 24


def texts(*values: str) -> list[Line]:
    return [{"text": value} for value in values]


def every_third(count: int) -> range:
    return range(0, count, 3)


DOCUMENT_LINES = texts(*DOCUMENTS)
PAIR_LINES: list[Line] = [{"text": source, "target": target} for source, target in PAIRS]
SENTENCE_LINES = texts(*SENTENCES, *APPLES)


def record_base_decoder(recording: Recording) -> None:
    recording.scores(DOCUMENT_LINES, every_third, TOP_TOKENS)
    lines = texts(FERRY, "The capital of France is")
    recording.generation("greedy", lines, {"max_new_tokens": 24})
    recording.generation("beams", lines, {"max_new_tokens": 16, "num_beams": 4, "no_repeat_ngram_size": 3})


def record_chat_decoder(recording: Recording) -> None:
    recording.scores(DOCUMENT_LINES, every_third, TOP_TOKENS)
    river = texts("Name a river.")
    recording.generation("chat", [*river, *texts("Why is the sky blue?")], {"max_new_tokens": 24})
    recording.generation("chat-system", river, {"max_new_tokens": 12, "system": "Answer in one word."})
    recording.generation("raw", river, {"max_new_tokens": 8, "raw": True})
    recording.generation("beams", texts("What is two plus two?"), {"max_new_tokens": 16, "num_beams": 3})


def record_encoder_decoder(recording: Recording) -> None:
    recording.scores(PAIR_LINES, range, TOP_TOKENS)
    lines = texts(f"translate English to German: {FERRY}", f"summarize: {FERRY}")
    recording.generation("greedy", [*lines, *texts(f"summarize: {NEWS}")], {"max_new_tokens": 40})
    for penalty, stopping in ((0.0, False), (1.0, True), (2.0, "never")):
        options = {"length_penalty": penalty, "early_stopping": stopping, "no_repeat_ngram_size": 3}
        recording.generation(f"beams-penalty{penalty:g}", lines, {"max_new_tokens": 32, "num_beams": 4, **options})


def record_embedder(recording: Recording) -> None:
    recording.embeddings(SENTENCE_LINES, truncate=True)


MODELS: dict[str, Callable[[Recording], None]] = {
    "openai-community/gpt2": record_base_decoder,
    "HuggingFaceTB/SmolLM2-135M-Instruct": record_chat_decoder,
    "sentence-transformers/all-MiniLM-L6-v2": record_embedder,
    "google-t5/t5-small": record_encoder_decoder,
    "google/flan-t5-small": record_encoder_decoder,
}


def chosen_models() -> list[str]:
    """Those that the command line names, or all."""
    return [model for model in MODELS if any(fnmatch(model, pattern) for pattern in sys.argv[1:] or ["*"])]


def download(model: str) -> Path:
    patterns = ["*.json", "*.jinja", "model*.safetensors", "*_Dense/*.safetensors"]
    return Path(snapshot_download(model, allow_patterns=patterns, ignore_patterns=["onnx/*", "openvino/*"]))


if __name__ == "__main__":
    for model in chosen_models():
        print(model, flush=True)
        folder = download(model)
        recording = Recording(folder)
        recording.sections |= {"model": model, "revision": folder.name}
        MODELS[model](recording)
        recording.save(REAL / model.replace("/", "--"))
