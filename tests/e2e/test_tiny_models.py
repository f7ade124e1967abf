"""Every architecture against transformers, on tiny random checkpoints. `-k NAME` selects by folder name."""

import numpy as np
import pytest
from agreement import FIXTURES, Agreement, cases, having
from divergence import mean_kl

MODELS = FIXTURES / "models"
TOLERANCE = 1e-4


@pytest.fixture
def model(simak, name, tmp_path):
    return Agreement(simak, MODELS / name, MODELS / name, tmp_path, TOLERANCE)


@pytest.mark.parametrize("name", having("scores", MODELS))
class TestScores:
    def test_f32(self, model):
        model.check_scores_f32()

    def test_f32_in_chunks(self, model):
        model.check_scores_f32("--step-tokens", 23)

    def test_bf16(self, model):
        model.check_scores_bf16()


@pytest.mark.parametrize("name", having("embeddings", MODELS))
class TestEmbeddings:
    def test_f32(self, model):
        model.check_embeddings_f32()

    def test_bf16(self, model):
        model.check_embeddings_bf16()


@pytest.mark.parametrize(("name", "case"), cases("generations", MODELS))
def test_generation(model, case):
    model.check_generation(case)


@pytest.mark.parametrize(("name", "case"), cases("sampling", MODELS))
def test_sampling(model, case):
    model.check_sampling(case)


@pytest.mark.parametrize("name", ["t5-huge-ffn"])
def test_activations_beyond_float16_survive_int4(model):
    """The other precisions are tried on every model. A weight out of place gives about 1."""
    assert mean_kl(model.arrays["distributions"], model.score("--precision", "int4")[1]) < 0.25


def test_the_tolerance_tells_the_two_forms_of_gelu_apart(tmp_path):
    """The two checkpoints have the same weights, so a swapped activation gives the other one's embeddings."""
    exact, tanh = (Agreement(None, None, MODELS / name, tmp_path, TOLERANCE) for name in ("bert", "bert-gelu-new"))
    assert exact.sections["embeddings"]["inputs"] == tanh.sections["embeddings"]["inputs"]
    assert np.abs(exact.arrays["embeddings"] - tanh.arrays["embeddings"]).max() > 2 * TOLERANCE
