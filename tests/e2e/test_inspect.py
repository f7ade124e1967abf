"""`inspect`, against the counts of transformers and the sizes that follow from a config."""

import json
import shutil

import pytest
from agreement import FIXTURES

MODELS = FIXTURES / "models"
COUNTS = json.loads((FIXTURES / "attention/parameters.json").read_text())


def check_counts(simak, folder, name):
    [result] = simak.json("inspect", folder)
    assert result["parameters"] == COUNTS[name]["parameters"] == sum(result["parts"].values())
    assert result["parts"]["norms"] == COUNTS[name]["norms"]


@pytest.mark.parametrize("name", [name for name in COUNTS if "/" not in name])
def test_parameters_of_a_tiny_checkpoint(simak, name):
    check_counts(simak, MODELS / name, name)


@pytest.mark.parametrize("name", [name for name in COUNTS if "/" in name])
def test_parameters_of_a_published_model(simak, real_model, name):
    check_counts(simak, real_model(name), name)


def test_parts_and_memory_follow_from_the_config(simak, real_model):
    folder = real_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    [result] = simak.json("inspect", folder, "--precision", "f32", "--context", 1000, "--batch", 3)
    assert result["parts"]["feed-forward"] == 30 * 3 * 576 * 1536
    assert result["parts"]["attention"] == 30 * 2 * 576 * (576 + 3 * 64)
    assert result["parts"]["token embeddings"] == 49152 * 576
    assert result["kv_bytes_per_token"] == 30 * 2 * 3 * 64 * 4
    assert result["kv_bytes"] == 3 * 1024 * result["kv_bytes_per_token"]
    assert 1 <= result["weight_bytes"] / (4 * result["parameters"]) < 1.01


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("llama", ["decoder-only", "GQA", "RMSNorm", "SwiGLU", "RoPE"]),
        ("llama-yarn-v4", ["decoder-only", "GQA", "RMSNorm", "SwiGLU", "RoPE, yarn scaling"]),
        ("gpt_bigcode", ["decoder-only", "MQA", "LayerNorm", "GELU, tanh form", "learned"]),
        ("bert", ["encoder-only", "MHA", "LayerNorm", "GELU", "learned"]),
        ("mpnet", ["encoder-only", "MHA", "LayerNorm", "GELU", "learned, and relative bias"]),
        ("t5", ["encoder-decoder", "MHA", "RMSNorm", "ReLU", "relative bias"]),
        ("m2m_100", ["encoder-decoder", "MHA", "LayerNorm", "ReLU", "sinusoidal"]),
    ],
)
def test_traits(simak, name, expected):
    [result] = simak.json("inspect", MODELS / name)
    [kind] = {each["kind"] for each in result["attention"].values()}
    assert [result["family"], kind, result["norm"], result["activation"], result["positions"]] == expected
    table = simak.run("inspect", MODELS / name).stdout.decode()
    assert all(word in table for word in [*expected, f"{result['parameters']:,}"])


def test_it_reads_no_values_and_no_tokenizer(simak, tmp_path):
    shutil.copy(MODELS / "llama/config.json", tmp_path)
    stored = (MODELS / "llama/model.safetensors").read_bytes()
    header = stored[: 8 + int.from_bytes(stored[:8], "little")]
    (tmp_path / "model.safetensors").write_bytes(header.ljust(len(stored), b"\xff"))
    assert simak.json("inspect", tmp_path) == simak.json("inspect", MODELS / "llama")
