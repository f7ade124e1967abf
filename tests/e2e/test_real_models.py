"""Published models on real text, against what transformers and sentence-transformers answered."""

import numpy as np
import pytest
from agreement import FIXTURES, Agreement, cases, having, sections

REAL = FIXTURES / "real"
TOLERANCE = 1e-3
MINILM = "sentence-transformers--all-MiniLM-L6-v2"


@pytest.fixture
def model(simak, real_model, name, tmp_path):
    return Agreement(simak, real_model(sections(REAL / name)["model"]), REAL / name, tmp_path, TOLERANCE)


@pytest.mark.parametrize("name", having("scores", REAL))
class TestScores:
    def test_f32(self, model):
        model.check_scores_f32()

    def test_bf16(self, model):
        model.check_scores_bf16()


@pytest.mark.parametrize("name", having("embeddings", REAL))
class TestEmbeddings:
    def test_f32(self, model):
        model.check_embeddings_f32()

    def test_bf16(self, model):
        model.check_embeddings_bf16()


@pytest.mark.parametrize(("name", "case"), cases("generations", REAL))
def test_generation(model, case):
    model.check_generation(case)


@pytest.mark.parametrize("name", [MINILM])
def test_minilm_takes_256_tokens_and_refuses_more(simak, model):
    """Its files state three limits: 128 in the tokenizer, 256 for sentence-transformers, and 512 positions."""
    *fitting, too_long = model.sections["embeddings"]["inputs"][-3:]
    embeddings = [result["embedding"] for result in model.run("embed", fitting, "--precision", "f32")]
    np.testing.assert_allclose(embeddings, model.arrays["embeddings"][-3:-1], rtol=0, atol=TOLERANCE)

    [truncated] = model.run("embed", [too_long], "--precision", "f32", "--truncate")
    assert truncated["embedding"] == embeddings[-1]

    refused = simak.run("embed", model.model, too_long["text"])
    assert refused.returncode == 1
    for word in (b"356", b"256", b"--truncate"):
        assert word in refused.stderr
