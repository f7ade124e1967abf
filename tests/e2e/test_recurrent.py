"""Every recurrent variant against PyTorch, on tiny random checkpoints. `-k NAME` selects by folder name."""

import json
import shutil

import numpy as np
import pytest
from agreement import FIXTURES, Agreement, cases, flags, having, sections
from test_bad_checkpoints import assert_refused, setting, tensor

MODELS = FIXTURES / "recurrent"
TOLERANCE = 1e-4
#: bfloat16 rounds to one part in 256, and a recurrence rounds at every step. The outputs are of the order of 1.
BF16_TOLERANCE = 0.05
F32 = ["--precision", "f32"]


@pytest.fixture
def model(simak, name, tmp_path):
    return Agreement(simak, MODELS / name, MODELS / name, tmp_path, TOLERANCE)


def inputs(name, *path):
    case = sections(MODELS / name)
    for key in path:
        case = case[key]
    return case["inputs"]


@pytest.mark.parametrize("name", having("scores", MODELS))
class TestScores:
    def test_f32(self, model):
        model.check_scores_f32()

    def test_bf16(self, model):
        model.check_scores_bf16()


@pytest.mark.parametrize(("name", "case"), cases("generations", MODELS))
def test_generation(model, case):
    model.check_generation(case)


@pytest.mark.parametrize(("name", "case"), cases("maps", MODELS))
def test_attention_weights(model, case):
    expected = model.sections["maps"][case]
    results = model.run("attention", expected["inputs"], *F32, *flags(expected["options"]))
    kind = "encoder" if case == "pooling" else "cross"
    assert all(list(result["maps"]) == [kind] for result in results)
    maps = [np.array(result["maps"][kind]) for result in results]
    assert [weights.shape for weights in maps] == [(1, 1, *shape) for shape in expected["shapes"]]
    joined = np.concatenate([weights.ravel() for weights in maps])
    np.testing.assert_allclose(joined, model.arrays[f"maps.{case}"], rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", TOLERANCE), ("bf16", BF16_TOLERANCE)])
class TestManyToOne:
    @pytest.mark.parametrize("name", having("labels", MODELS))
    def test_labels(self, model, name, precision, tolerance):
        labels = json.loads((MODELS / name / "config.json").read_text())["id2label"].values()
        results = model.run("classify", inputs(name, "labels"), "--precision", precision)
        for result, expected in zip(results, model.arrays["labels"], strict=True):
            scores = {entry["label"]: entry["score"] for entry in result["labels"]}
            assert scores == pytest.approx(dict(zip(labels, expected.tolist(), strict=True)), abs=tolerance)

    @pytest.mark.parametrize("name", having("embeddings", MODELS))
    def test_embeddings(self, model, precision, tolerance):
        np.testing.assert_allclose(model.embed(precision), model.arrays["embeddings"], rtol=0, atol=tolerance)

    @pytest.mark.parametrize("name", having("predictions", MODELS))
    def test_predictions(self, model, name, precision, tolerance):
        results = model.run("predict", inputs(name, "predictions"), "--precision", precision)
        values = [result["values"] for result in results]
        np.testing.assert_allclose(values, model.arrays["predictions"], rtol=0, atol=tolerance)


@pytest.mark.parametrize(("name", "count"), [("predict-11", 11), ("predict-33", 33)])
def test_parameters_are_counted(simak, name, count):
    [result] = simak.json("inspect", MODELS / name)
    assert result["parameters"] == count


BEAMS = ["--beams", 4, "--max-tokens", 12]


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize(
    ("name", "command", "path", "options", "fields"),
    [
        ("lstm-bahdanau", "generate", ["generations", "beams"], BEAMS, ["token_ids", "score"]),
        ("lstm-luong-concat", "attention", ["maps", "beams"], BEAMS, ["maps"]),
        ("gru-luong-dot", "score", ["scores"], [], ["logprobs"]),
        ("gru-none", "score", ["scores"], [], ["logprobs"]),
        ("classify-lstm", "classify", ["labels"], [], ["labels"]),
        ("predict-gru-pooling", "predict", ["predictions"], [], ["values"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_same_bits_however_the_work_is_divided(model, name, command, path, options, fields, precision):
    def answers(lines, *division):
        results = model.run(command, lines, "--precision", precision, *options, *division)
        return [[result[field] for field in fields] for result in results]

    lines, copies = inputs(name, *path), 8  # The copies of a long source overfill the small cache.
    alone = [answer for line in lines for answer in answers([line])]
    for division in ([], ["--step-tokens", 1], ["--threads", 1], ["--kv-memory", "256K"]):
        assert answers(lines * copies, *division) == alone * copies, division


DAMAGES = {
    "later format": ("gru-bahdanau", setting(format_version=2), ["format_version", "2"]),
    "unknown cell": ("gru-bahdanau", setting(cell="minimal"), ["cell", "minimal"]),
    "unknown attention": ("gru-bahdanau", setting(attention="luong_local"), ["attention", "luong_local"]),
    "attention of another task": ("lstm-none", setting(attention="pooling"), ["attention", "pooling"]),
    "dot of unequal widths": ("lstm-luong-general", setting(attention="luong_dot"), ["luong_dot"]),
    **{
        f"no {missing}": ("lstm-bahdanau", tensor(missing, lambda _: None), [missing])
        for missing in ("encoder.weight_hh_l1_reverse", "cell_bridge.1.weight", "attention.score.weight")
    },
}


@pytest.mark.parametrize(("name", "damage", "words"), DAMAGES.values(), ids=DAMAGES)
def test_damaged_checkpoint(simak, tmp_path, name, damage, words):
    folder = shutil.copytree(MODELS / name, tmp_path / "copy")
    damage(folder)
    assert_refused(simak.run("generate", folder, "kite", "--max-tokens", 2), words, folder)


@pytest.mark.parametrize(("name", "options"), [("lstm-none", ["--max-tokens", 2]), ("classify-gru", [])])
def test_no_maps_without_attention(simak, name, options):
    assert_refused(simak.run("attention", MODELS / name, "kite", *options), ["attention"], MODELS / name)


BAD_VALUES = {
    "narrow timesteps": ("predict-lstm", [[1, 2], [3, 4], [5, 6]], ["2", "3"]),
    "one wide timestep": ("predict-lstm", [[1, 2, 3], [1, 2, 3, 4], [1, 2]], ["values"]),
    "flat for vectors": ("predict-lstm", [1, 2, 3], ["3"]),
    "vectors for numbers": ("predict-11", [[1, 2], [3, 4]], ["1", "2"]),
    "too short": ("predict-33", [0.5] * 19, ["19", "20"]),
    "too long": ("predict-33", [0.5] * 21, ["21", "20"]),
    "too short without pooling": ("predict-gru", [[1, 2, 3]] * 6, ["6", "7"]),
    "a string": ("predict-11", [1, "2"], ["number"]),
    "a null": ("predict-11", [1, None], ["number"]),
    "a boolean": ("predict-11", [1, True], ["number"]),
    "no list": ("predict-11", "1 2", ["values"]),
    "empty": ("predict-11", [], ["empty"]),
}


@pytest.mark.parametrize(("name", "values", "words"), BAD_VALUES.values(), ids=BAD_VALUES)
def test_bad_values_fail_alone(simak, model, tmp_path, name, values, words):
    first, second, *_ = inputs(name, "predictions")
    path = tmp_path / "inputs.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in (first, {"values": values}, second)))
    done = simak.run("predict", MODELS / name, "--input", path, "--json", *F32)
    assert done.returncode == 1
    before, bad, after = map(json.loads, done.stdout.splitlines())
    assert all(word in str(bad["error"]) for word in words), bad
    np.testing.assert_allclose(
        [before["values"], after["values"]], model.arrays["predictions"][:2], rtol=0, atol=TOLERANCE
    )
