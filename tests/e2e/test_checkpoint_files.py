"""A model gives the same answer however its weights are stored. tests/unit/checkpoint checks the formats themselves."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

MODEL = Path(__file__).resolve().parents[1] / "fixtures/models/llama"


@pytest.fixture
def weights():
    """Random weights in the model's shapes, which every type holds exactly."""
    data = (MODEL / "model.safetensors").read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    header.pop("__metadata__", None)
    random = np.random.default_rng(0)
    return {name: random.integers(-32, 32, entry["shape"]).astype(np.float32) / 64 for name, entry in header.items()}


@pytest.fixture
def score(simak, tmp_path):
    def run(save, *options):
        folder = tmp_path / "model"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(MODEL, folder, ignore=shutil.ignore_patterns("*.safetensors"))
        save(folder)
        return simak.json("score", folder, "The kettle is on.", "--precision", "f32", *options)[0]["logprobs"]

    return run


def as_safetensors(weights, dtype=np.float32):
    return lambda folder: save_file({k: v.astype(dtype) for k, v in weights.items()}, folder / "model.safetensors")


def as_transposed_views(weights):
    """What torch.save writes for column-major tensors, spelled out because these tests run without torch."""

    def plain(*values):
        return b"".join(pickle.dumps(value, protocol=2)[2:-1] for value in values)

    def save(folder):
        with zipfile.ZipFile(folder / "pytorch_model.bin", "w") as archive:
            entries = b""
            for key, (name, value) in enumerate(weights.items()):
                archive.writestr(f"model/data/{key}", value.tobytes("F"))
                storage = b"(%bctorch\nFloatStorage\n%btQ" % (plain("storage"), plain(str(key), "cpu", value.size))
                view = plain(0, value.shape, (1, len(value))[: value.ndim], False, {})
                entries += b"%bctorch._utils\n_rebuild_tensor_v2\n(%b%btR" % (plain(name), storage, view)
            archive.writestr("model/data.pkl", b"\x80\x02}(%bu." % entries)

    return save


def test_every_format_gives_the_same_answer(score, weights):
    expected = score(as_safetensors(weights))
    assert len(set(expected)) > 1
    assert score(as_safetensors(weights, np.float16)) == expected
    assert score(as_safetensors(weights, np.float64)) == expected
    assert score(as_transposed_views(weights)) == expected
