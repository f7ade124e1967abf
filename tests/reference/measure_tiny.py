"""Prints the largest error in f32 on the tiny checkpoints of each architecture, for docs/models.md.

[SIMAK_BUILD=build] python tests/reference/measure_tiny.py
"""

import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from agreement import FIXTURES, Agreement
from conftest import ROOT, Simak


def largest_error(model):
    if "scores" in model.sections:
        return np.abs(model.score("--precision", "f32")[1] - model.arrays["distributions"]).max()
    return np.abs(model.embed("f32") - model.arrays["embeddings"]).max()


if __name__ == "__main__":
    simak = Simak(Path(os.environ.get("SIMAK_BUILD", ROOT / "build")) / "simak")
    errors = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for config in sorted((FIXTURES / "models").glob("*/config.json")):
            model = Agreement(simak, config.parent, config.parent, Path(scratch), None)
            errors[json.loads(config.read_text())["model_type"]].append(largest_error(model))
    for name, found in errors.items():
        print(f"| `{name}` | {len(found)} | {max(found):.0e} |")
