"""A model's recorded answers: reference.json, with its larger arrays in reference.safetensors.

Each method records one section, which one check in tests/e2e/agreement.py reads. A new task needs one of each.
"""

import json
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from divergence import least_cosine, mean_kl
from numpy.typing import NDArray
from oracle import Json, Line, Oracle
from safetensors.numpy import save_file


def rounded(values: NDArray[Any]) -> list[float]:
    return [round(value, 6) for value in values.tolist()]


class Recording:
    def __init__(self, folder: Path, model_class: str | None = None) -> None:
        self.oracle = Oracle(folder, model_class=model_class)
        self.bf16 = Oracle(folder, torch.bfloat16, model_class)
        self.sections: Json = {"recorded_with": {name: version(name) for name in ("transformers", "torch")}}
        self.arrays: dict[str, NDArray[Any]] = {}

    def scores(
        self, lines: list[Line], rows_of: Callable[[int], Sequence[int]] = range, top: int | None = None
    ) -> None:
        """Every token's log-probability, and the distribution (or its `top` tokens) at positions `rows_of(count)`."""
        outputs, exact, coarse = [], [], []
        for line in lines:
            ids, logprobs = self.oracle.score(line)
            rows = list(rows_of(len(logprobs)))
            outputs.append(
                {"token_ids": ids, "logprobs": rounded(logprobs[range(len(logprobs)), ids[1:]]), "rows": rows}
            )
            exact.append(logprobs[rows])
            coarse.append(self.bf16.score(line)[1][rows])
        expected, in_bf16 = np.concatenate(exact), np.concatenate(coarse)
        if top:
            columns = torch.from_numpy(expected).topk(top).indices.numpy()
            expected, in_bf16 = (np.take_along_axis(table, columns, axis=1) for table in (expected, in_bf16))
            self.arrays["top_ids"] = columns.astype(np.int32)
        self.arrays["distributions"] = expected
        self.sections["scores"] = {"inputs": lines, "outputs": outputs, "bf16_kl": mean_kl(expected, in_bf16)}

    def embeddings(self, lines: list[Line], truncate: bool = False) -> None:
        """`truncate`: some lines are longer than the model takes."""
        self.arrays["embeddings"] = self.oracle.embed(lines)
        cosine = least_cosine(self.arrays["embeddings"], self.bf16.embed(lines))
        self.sections["embeddings"] = {"inputs": lines, "truncate": truncate, "bf16_cosine": cosine}

    def generation(self, name: str, lines: list[Line], options: Json, config: Json | None = None) -> list[Json]:
        """Settings of `generate`: simak gets `options` on its command line and `config` in generation_config.json."""
        outputs = [self.oracle.generate(line, {**(config or {}), **options}) for line in lines]
        for line, output in zip(lines, outputs, strict=True):
            if "token_ids" in line:
                del output["prompt_ids"]
        case = {"inputs": lines, "options": options, "config": config or {}, "outputs": outputs}
        self.sections.setdefault("generations", {})[name] = case
        return outputs

    def sampling(self, name: str, line: Line, options: Json, config: Json | None = None) -> None:
        self.arrays[f"sampling.{name}"] = self.oracle.first_token_distribution(line, {**(config or {}), **options})
        self.sections.setdefault("sampling", {})[name] = {"input": line, "options": options, "config": config or {}}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        text = json.dumps(self.sections, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        (folder / "reference.json").write_text(text + "\n", encoding="utf-8")
        save_file({name: np.ascontiguousarray(a) for name, a in self.arrays.items()}, folder / "reference.safetensors")
