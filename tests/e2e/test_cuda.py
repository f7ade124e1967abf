"""`--device cuda`: its refusals, and some tiny checkpoints on a GPU and on the software model of one.

`SIMAK_BUILD=build/cuda-model SIMAK_DEVICE=cuda pytest tests/e2e/test_tiny_models.py` runs all of them on the model.
"""

import shutil

import pytest
from agreement import FIXTURES, Agreement, sections
from conftest import Simak

BERT = FIXTURES / "models/bert"
TOLERANCE = 1e-4


def built(simak, folder):
    path = simak.path.parent / folder / "simak"
    if not path.is_file():
        pytest.skip("the CUDA backend was not built: it needs nvcc of CUDA 13")
    return Simak(path, "cuda")


@pytest.fixture(params=["cuda", "cuda-model"], ids=["gpu", "model"])
def model(simak, request, name, tmp_path):
    if request.param == "cuda" and not shutil.which("nvidia-smi"):
        pytest.skip("there is no GPU")
    return Agreement(built(simak, request.param), FIXTURES / name, FIXTURES / name, tmp_path, TOLERANCE)


@pytest.mark.parametrize("name", ["models/llama", "models/gemma2", "models/t5"])
def test_scores_bf16(model):
    model.check_scores_bf16()


@pytest.mark.parametrize("name", ["models/qwen3", "recurrent/lstm-bahdanau"])
def test_scores_f32_in_chunks(model):
    model.check_scores_f32("--step-tokens", 23)


@pytest.mark.parametrize("name", ["models/mistral"])
def test_same_bits_in_chunks(model):
    assert model.score()[0] == model.score("--step-tokens", 23)[0]


@pytest.mark.parametrize("name", ["models/modernbert"])
def test_embeddings(model):
    model.check_embeddings_f32()
    model.check_embeddings_bf16()


@pytest.mark.parametrize("name", ["models/marian"])
def test_beams(model, name):
    cases = sections(FIXTURES / name)["generations"]
    model.check_generation(next(case for case in cases if cases[case]["options"].get("num_beams", 1) > 1))


@pytest.mark.parametrize("option", ["--precision int8", "--precision int4", "--kv-precision int8"])
def test_quantisation_is_refused_by_name(simak, option):
    done = built(simak, "cuda").run("embed", BERT, "a", *option.split())
    assert (done.returncode, done.stdout) == (1, b"")
    assert f"{option} is not supported on --device cuda" in done.stderr.decode()


def test_without_a_gpu_the_cause_is_named_and_the_cpu_still_works(simak):
    program, hidden = built(simak, "cuda"), {"CUDA_VISIBLE_DEVICES": ""}
    done = program.run("embed", BERT, "a", env=hidden)
    assert (done.returncode, done.stdout) == (1, b"")
    assert ("needs a GPU" if shutil.which("nvidia-smi") else "needs NVIDIA's driver") in done.stderr.decode()
    assert Simak(program.path).json("embed", BERT, "a", env=hidden) == simak.json("embed", BERT, "a")
