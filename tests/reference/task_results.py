"""The recorded cases of each task, and how simak's results are compared with them. It needs no PyTorch."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TASKS = Path(__file__).resolve().parents[1] / "fixtures/tasks"
MODELS = TASKS / "models"
#: Published models that are too slow to download and run for the tests. measure_tasks.py runs them.
LARGE = [
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
    "facebook/bart-large-mnli",
    "facebook/bart-large-cnn",
    "google/flan-t5-base",
]


def reference_file(model: str) -> Path:
    """`model` is a tiny checkpoint's name, or a Hugging Face id."""
    return TASKS / "references" / f"{model.replace('/', '--')}.json"


def recorded_models() -> list[str]:
    return [path.stem.replace("--", "/") for path in sorted((TASKS / "references").glob("*.json"))]


def recorded_cases(model: str) -> Json:
    """By name. Each has a `command`, its `options`, its JSON Lines `inputs`, and the `results` that they must give."""
    path = reference_file(model)
    return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}


def arguments(case: Json) -> Iterator[str]:
    for name, value in case["options"].items():
        flag = "--" + name.replace("_", "-")
        yield from [flag] if value is True else [flag, str(value)]
    yield from ["--input", "-", "--input-format", "jsonl"]


def json_lines(lines: list[Json]) -> str:
    return "".join(json.dumps(line) + "\n" for line in lines)


def numbers(command: str, result: Json) -> dict[Any, float]:
    """A result's numbers, each under a key that holds all else that must agree."""
    match command:
        case "rerank":
            return {"score": result["score"]}
        case "classify":
            return {item["label"]: item["score"] for item in result["labels"]}
        case "tag":
            return {(e["label"], e["text"], e["start"], e["end"]): e["score"] for e in result["entities"]}
        case "answer":
            return {(result["text"], result["start"], result["end"]): result["score"]}
        case "fill":
            masks = result.get("masks") or [result["candidates"]]
            return {(i, c["token_id"], c["text"]): c["score"] for i, mask in enumerate(masks) for c in mask}
        case "generate":
            return {(result["text"], *result["token_ids"]): result.get("score", 0.0)}
        case "score":
            return {(i, *result["token_ids"][i : i + 2]): value for i, value in enumerate(result["logprobs"])}
    return dict(enumerate(result["embedding"]))


def largest_error(case: Json, results: list[Json], logarithms: bool = False) -> float:
    """Over the items that both sides have. With `logarithms`, probabilities are compared by theirs."""
    is_probability = case["command"] in {"classify", "tag", "answer", "fill"} and not case.get("regression")
    scale = math.log if logarithms and is_probability else float
    errors = [0.0]
    for result, reference in zip(results, case["results"], strict=True):
        ours, theirs = numbers(case["command"], result), numbers(case["command"], reference)
        errors += [abs(scale(ours[key]) - scale(theirs[key])) for key in ours.keys() & theirs.keys()]
    return max(errors)
