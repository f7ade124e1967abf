"""Prints the perplexities in docs/models.md: a model beyond its trained length, under each RoPE scaling.

python tests/reference/measure_long_context.py PATH_OF_SIMAK

Needs Debian's python3.11-doc.
"""

import json
import math
import subprocess
import sys
from pathlib import Path
from statistics import fmean

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = Path("/usr/share/doc/python3.11/html/_sources/howto/regex.rst.txt")
TRAINED, TOKENS = 8192, 12000
SETTINGS = [["--context", str(TOKENS)], *(["--rope-scaling", f"{kind}:1.5"] for kind in ("linear", "dynamic", "yarn"))]


def run(command, line, *options):
    arguments = [sys.argv[1], command, MODEL, "--json", "--input", "-", *options]
    return json.loads(
        subprocess.run(arguments, input=json.dumps(line), text=True, capture_output=True, check=True).stdout
    )


def perplexity(logprobs):
    return math.exp(-fmean(logprobs))


if __name__ == "__main__":
    ids = run("tokenize", {"text": TEXT.read_text(encoding="utf-8")})["token_ids"][:TOKENS]
    assert len(ids) == TOKENS
    for options in SETTINGS:
        logprobs = run("score", {"token_ids": ids}, *options)["logprobs"]
        within, beyond = perplexity(logprobs[: TRAINED - 1]), perplexity(logprobs[TRAINED - 1 :])
        print(f"| `{' '.join(options)}` | {within:.2f} | {beyond:.2f} |", flush=True)
