"""Adds llama.cpp's divergence, on the recorded rows of a published decoder, to that model's reference.

Usage: record_llama_cpp.py FIXTURE_FOLDER Q8_0.gguf Q4_K_M.gguf    (bench/run makes such files, without calibration)
"""

import json
import sys
from pathlib import Path

import numpy as np
from divergence import mean_kl
from llama_cpp import Llama
from safetensors.numpy import load_file

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    sections = json.loads((folder / "reference.json").read_text(encoding="utf-8"))
    arrays = load_file(folder / "reference.safetensors")
    sections["llama.cpp"] = {}
    for kind, path in zip(("Q8_0", "Q4_K_M"), sys.argv[2:], strict=True):
        model = Llama(path, n_ctx=1024, logits_all=True, verbose=False)
        rows = []
        for output in sections["scores"]["outputs"]:
            model.reset()
            model.eval(output["token_ids"])
            rows += [Llama.logits_to_logprobs(model.scores[row]) for row in output["rows"]]
        chosen = np.take_along_axis(np.array(rows), arrays["top_ids"], axis=1)
        sections["llama.cpp"][kind] = mean_kl(arrays["distributions"], chosen)
    (folder / "reference.json").write_text(
        json.dumps(sections, separators=(",", ":"), ensure_ascii=False) + "\n", encoding="utf-8"
    )
