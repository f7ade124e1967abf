"""Runs simak on the published models of task_cases.py, and prints the table of docs/models.md. It needs no PyTorch.

[SIMAK_BUILD=build] python tests/reference/measure_tasks.py [ID_PATTERN...]
"""

import json
import os
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

from divergence import least_cosine
from task_cases import REAL
from task_results import Json, arguments, json_lines, largest_error, numbers, recorded_cases

SIMAK = Path(os.environ.get("SIMAK_BUILD", Path(__file__).resolve().parents[2] / "build")) / "simak"


def cell(model: str, case: Json, precision: str) -> str:
    command = [str(SIMAK), case["command"], model, *arguments(case), "--json", "--precision", precision]
    output = subprocess.run(command, input=json_lines(case["inputs"]).encode(), capture_output=True, check=True).stdout
    results = [json.loads(line) for line in output.splitlines()]
    if case["command"] == "embed" and precision == "bf16":
        vectors = ([result["embedding"] for result in side] for side in (results, case["results"]))
        return f"cosine {least_cosine(*vectors):.6f}"
    pairs = zip(results, case["results"], strict=True)
    differing = sum(numbers(case["command"], a).keys() != numbers(case["command"], b).keys() for a, b in pairs)
    is_greedy = case["command"] == "generate" and "score" not in case["results"][0]
    if differing == len(results) or (is_greedy and differing):
        return f"{differing} of {len(results)} differ"
    error = "same tokens" if is_greedy else f"{largest_error(case, results, logarithms=True):.1e}"
    return error + (f"; {differing} of {len(results)} differ" if differing else "")


if __name__ == "__main__":
    print("| Model | Case | Inputs | Largest error in `f32` | In `bf16` |")
    print("|---|---|---|---|---|")
    for model in REAL:
        if any(fnmatch(model, pattern) for pattern in sys.argv[1:] or ["*"]):
            for name, case in recorded_cases(model).items():
                cells = [model, f"`{case['command']}`, {name}", str(len(case["inputs"]))]
                print("|", " | ".join(cells + [cell(model, case, p) for p in ("f32", "bf16")]), "|", flush=True)
