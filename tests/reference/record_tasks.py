"""Writes the tiny checkpoints and the references in tests/fixtures/tasks.

    python tests/reference/record_tasks.py [NAME_PATTERN...]

Only transformers 4 has a question-answering pipeline, so a second run records `answer` and nothing else:

    pip install --no-deps --target DIR -r tests/reference/requirements-v4.txt
    PYTHONPATH=DIR python tests/reference/record_tasks.py [NAME_PATTERN...]
"""

import json
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path

import transformers
from huggingface_hub import snapshot_download
from task_cases import REAL, TINY
from task_oracle import TaskOracle
from task_results import MODELS, Json, reference_file

IS_V4 = transformers.__version__.startswith("4.")


def folder_of(model: str) -> Path:
    if model in REAL:
        patterns = ["*.json", "*.txt", "*.model", "model*.safetensors"]
        return Path(snapshot_download(model, allow_patterns=patterns, ignore_patterns=["onnx/*", "openvino/*"]))
    if not IS_V4:
        from task_checkpoints import CHECKPOINTS
        from tiny_checkpoint import write_checkpoint

        shutil.rmtree(MODELS / model, ignore_errors=True)
        write_checkpoint(MODELS / model, CHECKPOINTS[model])
    return MODELS / model


def record(model: str, cases: Json) -> None:
    is_ours = any(case["command"] == "answer" for case in cases.values()) == IS_V4
    if IS_V4 and not is_ours:
        return
    print(model, flush=True)
    oracle = TaskOracle(folder_of(model))
    if not is_ours:
        return
    recorded = {}
    for name, case in cases.items():
        results = [getattr(oracle, case["command"])(line, case["options"]) for line in case["inputs"]]
        recorded[name] = {**case, "results": results, "transformers": transformers.__version__}
    reference_file(model).parent.mkdir(exist_ok=True)
    text = json.dumps(recorded, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    reference_file(model).write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    for model, cases in (TINY | REAL).items():
        if any(fnmatch(model, pattern) for pattern in sys.argv[1:] or ["*"]):
            record(model, cases)
