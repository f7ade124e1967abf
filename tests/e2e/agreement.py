"""Holds simak to the precision table, against the answers that tests/reference recorded."""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from divergence import least_cosine, mean_kl
from safetensors.numpy import load_file

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
MAX_BF16_KL = 0.002
MIN_BF16_COSINE = 0.9999
#: The log-probability of a token that is not among the likeliest: lower than it can be, to count against simak.
UNLISTED = -50.0
#: simak's options, by the names that `generate` of transformers gives them.
FLAGS = {
    "max_new_tokens": "--max-tokens",
    "min_new_tokens": "--min-tokens",
    "num_beams": "--beams",
    "no_repeat_ngram_size": "--no-repeat-ngram",
}


@cache
def sections(folder):
    return json.loads((folder / "reference.json").read_text(encoding="utf-8"))


def having(section, root):
    """The names of the folders in `root` whose reference has this section."""
    return [folder.name for folder in sorted(root.iterdir()) if section in sections(folder)]


def cases(section, root):
    """(folder name, case name) for each named case of a section."""
    return [(name, case) for name in having(section, root) for case in sections(root / name)[section]]


def flags(options):
    for name, value in options.items():
        yield FLAGS.get(name, "--" + name.replace("_", "-"))
        if name != "raw":
            yield str(value).lower() if isinstance(value, bool) else value


class Agreement:
    """One model beside its reference. `tolerance` bounds the error of each number in f32."""

    def __init__(self, simak, model, reference, scratch, tolerance):
        self.simak, self.model, self.scratch, self.tolerance = simak, model, scratch, tolerance
        self.sections = sections(reference)
        self.arrays = load_file(reference / "reference.safetensors")

    def run(self, command, lines, *options, config=None):
        """Runs all lines as one batch. `config` is laid over a copy of the model's generation_config.json."""
        model = self.model
        if config:
            model = shutil.copytree(self.model, self.scratch / "model")
            path = model / "generation_config.json"
            path.write_text(json.dumps(json.loads(path.read_text()) | config))
        inputs = self.scratch / "inputs.jsonl"
        inputs.write_text("".join(json.dumps(line) + "\n" for line in lines))
        results = self.simak.json(command, model, "--input", inputs, *options)
        assert len(results) == len(lines)
        return results

    def score(self, *options, top=2):
        """simak's results, and its log-probabilities for the tokens of the recorded distributions."""
        case, shape = self.sections["scores"], self.arrays["distributions"].shape
        columns = self.arrays.get("top_ids", np.broadcast_to(np.arange(shape[1]), shape))
        # Where only the likeliest tokens were recorded, asking for `top` times as many lets their order differ.
        top = shape[1] * (top if "top_ids" in self.arrays else 1)
        results = self.run("score", case["inputs"], "--top-logprobs", top, *options)
        rows = []
        for result, expected in zip(results, case["outputs"], strict=True):
            assert result["token_ids"] == expected["token_ids"]
            rows += [dict(result["top_logprobs"][row]) for row in expected["rows"]]
        return results, np.array(
            [[row.get(token, UNLISTED) for token in ids] for row, ids in zip(rows, columns, strict=True)]
        )

    def check_scores_f32(self, *options):
        results, distributions = self.score("--precision", "f32", *options)
        for result, expected in zip(results, self.sections["scores"]["outputs"], strict=True):
            np.testing.assert_allclose(result["logprobs"], expected["logprobs"], rtol=0, atol=self.tolerance)
            assert np.log(result["perplexity"]) == pytest.approx(-np.mean(expected["logprobs"]), abs=self.tolerance)
        np.testing.assert_allclose(distributions, self.arrays["distributions"], rtol=0, atol=self.tolerance)

    def check_scores_bf16(self):
        divergence = mean_kl(self.arrays["distributions"], self.score("--precision", "bf16")[1])
        assert divergence <= MAX_BF16_KL
        assert divergence <= self.sections["scores"]["bf16_kl"], "worse than transformers in bf16"

    def embed(self, precision):
        case = self.sections["embeddings"]
        truncate = ["--truncate"] if case["truncate"] else []
        return [
            result["embedding"] for result in self.run("embed", case["inputs"], "--precision", precision, *truncate)
        ]

    def check_embeddings_f32(self):
        np.testing.assert_allclose(self.embed("f32"), self.arrays["embeddings"], rtol=0, atol=self.tolerance)

    def check_embeddings_bf16(self):
        assert least_cosine(self.arrays["embeddings"], self.embed("bf16")) >= MIN_BF16_COSINE

    def check_generation(self, name, *options):
        case = self.sections["generations"][name]
        arguments = ["--precision", "f32", *flags(case["options"]), *options]
        results = self.run("generate", case["inputs"], *arguments, config=case["config"])
        for line, result, expected in zip(case["inputs"], results, case["outputs"], strict=True):
            assert result["usage"]["prompt_tokens"] == len(expected.get("prompt_ids") or line["token_ids"])
            for field in ("token_ids", "text", "finish_reason"):
                assert result[field] == expected[field], f"{field} of {line}"
            if "score" in expected:
                assert result["score"] == pytest.approx(expected["score"], abs=self.tolerance)

    def check_sampling(self, name, draws=4000):
        case, chances = self.sections["sampling"][name], self.arrays[f"sampling.{name}"].astype(float)
        arguments = ["--precision", "f32", "--max-tokens", 1, *flags(case["options"])]
        # Without --seed each line draws a seed of its own.
        results = self.run("generate", [case["input"]] * draws, *arguments, config=case["config"])
        counts = np.bincount([result["token_ids"][0] for result in results], minlength=len(chances))
        expected = chances * draws
        assert not counts[chances == 0].any(), "a token was drawn that transformers rules out"
        assert counts[expected > 25].all(), "a token was never drawn that transformers keeps"
        # Bernstein's inequality: a right sampler passes a token's bound in all but 2 of 10^10 runs.
        surprise = np.log(1e10)
        bounds = surprise / 3 + np.sqrt(surprise**2 / 9 + 2 * surprise * expected * (1 - chances))
        np.testing.assert_array_less(np.abs(counts - expected), bounds)
