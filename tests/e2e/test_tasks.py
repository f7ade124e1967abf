"""Each task against what the pipelines of transformers and sentence-transformers answered, and what it refuses."""

import json
import math
import shutil

import pytest
import task_cases
from divergence import least_cosine
from task_results import LARGE, MODELS, arguments, json_lines, largest_error, numbers, recorded_cases, recorded_models

CASES = [(model, name) for model in recorded_models() if model not in LARGE for name in recorded_cases(model)]
TINY = [(model, name) for model, name in CASES if "/" not in model]
REAL = [(model, name) for model, name in CASES if "/" in model]
#: A KL divergence of 0.002, the limit for bf16, lets a probability move by 0.03.
BF16_PROBABILITY = 0.03
#: The same move, in a logit.
BF16_LOGIT = 0.12


def run_case(simak, folder, case, precision):
    options = [*arguments(case), "--precision", precision]
    return simak.json(case["command"], folder, *options, stdin=json_lines(case["inputs"]))


def check_f32(simak, folder, case, tolerance):
    results = run_case(simak, folder, case, "f32")
    for result, expected in zip(results, case["results"], strict=True):
        assert list(numbers(case["command"], result)) == list(numbers(case["command"], expected))
    assert largest_error(case, results, logarithms=True) <= tolerance


def test_every_case_has_been_recorded():
    for model, cases in (task_cases.TINY | task_cases.REAL).items():
        assert recorded_cases(model).keys() == cases.keys(), model


@pytest.mark.parametrize(("model", "name"), TINY)
def test_tiny_checkpoint(simak, model, name):
    check_f32(simak, MODELS / model, recorded_cases(model)[name], 1e-4)


@pytest.mark.parametrize(("model", "name"), REAL)
class TestPublishedModel:
    def test_f32(self, simak, real_model, model, name):
        check_f32(simak, real_model(model), recorded_cases(model)[name], 1e-3)

    def test_bf16(self, simak, real_model, model, name):
        case = recorded_cases(model)[name]
        command, results = case["command"], run_case(simak, real_model(model), case, "bf16")
        if command == "embed":
            assert least_cosine(*([row["embedding"] for row in side] for side in (results, case["results"]))) >= 0.9999
            return
        for result, expected in zip(results, case["results"], strict=True):
            ours, theirs = numbers(command, result), numbers(command, expected)
            assert max(ours, key=ours.get, default=None) in [*theirs, None]
            # Only a mask's unlikely candidates may change places.
            assert command == "fill" or ours.keys() == theirs.keys()
        assert largest_error(case, results) <= (BF16_LOGIT if command == "rerank" else BF16_PROBABILITY)


def refusal(simak, command, model, *args, status=1, stdin=None):
    done = simak.run(command, MODELS / model, *args, stdin=stdin)
    assert done.returncode == status, done.stderr
    return done.stderr.decode()


def copy_with(tmp_path, model, file, **changes):
    folder = shutil.copytree(MODELS / model, tmp_path / model)
    path = folder / file
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))
    return folder


@pytest.mark.parametrize(
    ("command", "model", "able"),
    [
        ("generate", "bert-tag", "tag, embed"),
        ("chat", "marian", "generate, score"),
        ("rerank", "bert-classify", "classify, embed"),
        ("rerank", "qwen3-embed", "generate, score, embed"),
        ("classify", "bert-fill", "fill, embed"),
        ("tag", "bert-rerank", "rerank, classify, embed"),
        ("answer", "bart-classify", "classify"),
        ("fill", "bert-answer", "answer, embed"),
        ("embed", "bert-rerank-pooled", "rerank"),
    ],
)
def test_a_model_says_once_what_it_can_do(simak, command, model, able):
    [message] = refusal(simak, command, model, "one", "two").splitlines()
    assert f"cannot {command}" in message and message.endswith(f"it can: {able}, attention")


@pytest.mark.parametrize(
    ("command", "model", "args", "status", "words"),
    [
        ("rerank", "bert-rerank", ["a"], 2, ["--query"]),
        ("rerank", "bert-rerank", ["a" * 60, "--query", "ab"], 1, ["65", "64", "--truncate"]),
        ("rerank", "qwen3-rerank", ["a" * 60, "--query", "ab"], 1, ["64", "--truncate"]),
        ("classify", "bert-classify", ["a" * 63], 1, ["65", "64", "--truncate"]),
        ("classify", "bert-classify", ["a" * 60, "--labels", "b", "--template", "{}."], 1, ["65", "64", "--truncate"]),
        ("classify", "bert-classify", ["a", "--labels", "b" * 70, "--truncate"], 1, ["label", "64"]),
        ("classify", "bert-classify", ["a", "--labels", " , "], 2, ["--labels"]),
        ("classify", "bert-classify", ["a", "--labels", "b", "--template", "It is."], 2, ["{}"]),
        ("classify", "bert-regression", ["a", "--labels", "b"], 1, ["NLI", "LABEL_0"]),
        ("tag", "bert-tag", ["a" * 99, "--overlap", "62"], 1, ["overlap", "61"]),
        ("answer", "bert-answer", ["a"], 2, ["--question"]),
        ("answer", "bert-answer", ["a", "--question", " "], 1, ["question is empty"]),
        ("answer", "bert-answer", [" ", "--question", "b"], 1, ["text is empty"]),
        ("answer", "bert-answer", ["a", "--question", "b" * 61], 1, ["64", "--window"]),
        ("answer", "bert-answer", ["a", "--question", "b", "--window", "101"], 1, ["100", "101"]),
        ("fill", "bert-fill", ["a [MASK]"], 1, ["no <mask>"]),
        ("fill", "bert-fill", ["a" * 70 + "<mask>", "--truncate"], 1, ["no <mask>", "the model takes"]),
        ("embed", "bert-prompts", ["a", "--prompt-name", "title"], 1, ["title", "query, passage"]),
        ("embed", "bert-fill", ["a", "--prompt-name", "query"], 1, ["--prompt"]),
        ("embed", "bert-prompts", ["a", "--prompt-name", "query", "--prompt", "b"], 2, ["not both"]),
        ("embed", "bert-prompts", ["a", "--dimensions", "25"], 1, ["24", "25"]),
        ("embed", "bert-prompts", [b"a\xff"], 1, ["UTF-8", "byte 1"]),
        ("generate", "mbart", ["a"], 1, ["--target-lang"]),
        ("generate", "m2m100", ["a"], 1, ["--target-lang"]),
        ("score", "nllb", ["a", "--target", "b"], 1, ["--target-lang"]),
        ("generate", "nllb", ["a", "--target-lang", "de"], 1, ['"de"', "deu_Latn"]),
        ("generate", "marian", ["a"], 1, ["--target-lang", "deu, fra"]),
        ("generate", "marian", [">>ita<< a"], 1, ['"ita"', "deu, fra"]),
        ("generate", "qwen3-embed", ["a", "--target-lang", "de"], 1, ["no language codes"]),
        ("generate", "qwen3-embed", ["a", "--rope-scaling", "yarn"], 2, ["yarn:4"]),
    ],
)
def test_refusal_names_the_cause(simak, command, model, args, status, words):
    message = refusal(simak, command, model, *args, status=status)
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("command", "model", "good", "bad"),
    [
        ("rerank", "bert-rerank", {"query": "b"}, {}),
        ("answer", "bert-answer", {"question": "b"}, {"question": 1}),
        ("classify", "bert-classify", {}, {"text_pair": []}),
        ("fill", "bert-fill", {}, {"text": "a"}),
        ("generate", "nllb", {"target_lang": "deu_Latn"}, {"target_lang": "xx"}),
        ("generate", "marian", {"target_lang": "deu"}, {"target_lang": "deu", "seed": -1}),
    ],
)
def test_a_bad_line_loses_no_other(simak, command, model, good, bad):
    lines = [{"text": "a<mask>", **fields} for fields in (good, bad, good)]
    done = simak.run(command, MODELS / model, "--json", "--input", "-", stdin=json_lines(lines))
    first, failed, last = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1 and failed.keys() == {"line", "error"}
    assert numbers(command, first) == numbers(command, last)


def test_a_line_has_its_own_seed(simak):
    sample = ["generate", MODELS / "qwen3-embed", "--temperature", "2", "--max-tokens", "12", "--min-tokens", "12"]
    lines = [{"text": "a", "seed": 7}, {"text": "a"}, {"text": "a", "seed": 7}]
    results = simak.json(*sample, "--seed", "8", "--input", "-", stdin=json_lines(lines))
    seven, eight = (simak.json(*sample, "a", "--seed", seed)[0]["token_ids"] for seed in (7, 8))
    assert seven != eight
    assert [result["token_ids"] for result in results] == [seven, eight, seven]


def test_a_vector_does_not_depend_on_its_neighbours(simak):
    [alone] = simak.json("embed", MODELS / "qwen3-embed", "red kite")
    results = simak.json("embed", MODELS / "qwen3-embed", "red kite", "a" * 59, "red kite")
    assert results[0]["embedding"] == results[2]["embedding"] == alone["embedding"]


@pytest.mark.parametrize(("model", "setting"), [("mbart", "decoder_start_token_id"), ("m2m100", "forced_bos_token_id")])
def test_a_model_may_have_its_own_target_language(simak, tmp_path, model, setting):
    cases = recorded_cases(model)
    language = cases["score"]["results"][0]["token_ids"][0 if model == "mbart" else 1]
    folder = copy_with(tmp_path, model, "generation_config.json", **{setting: language})
    [result] = simak.json("generate", folder, "The well is dry.", "--max-tokens", "8", "--precision", "f32")
    assert result["token_ids"] == cases["greedy"]["results"][0]["token_ids"]


def test_marian_reads_the_language_in_the_text(simak):
    options = ["--max-tokens", "8", "--precision", "f32", "--target-lang", "deu"]
    [result] = simak.json("generate", MODELS / "marian", ">>fra<< The well is dry.", *options)
    assert result["token_ids"] == recorded_cases("marian")["greedy"]["results"][1]["token_ids"]


def test_the_newest_activation_setting_wins(simak, tmp_path):
    sigmoid = {"activation_fn": "torch.nn.modules.activation.Sigmoid"}
    folder = copy_with(tmp_path, "xlm-roberta-rerank", "config.json", sentence_transformers=sigmoid)
    case = recorded_cases("xlm-roberta-rerank")["scores"]
    expected = [1 / (1 + math.exp(-result["score"])) for result in case["results"]]
    assert [result["score"] for result in run_case(simak, folder, case, "f32")] == pytest.approx(expected, abs=1e-4)


def test_a_templates_settings_must_be_an_object(simak, tmp_path):
    folder = copy_with(tmp_path, "qwen3-rerank", "sentence_bert_config.json", processing_kwargs={"chat_template": [0]})
    done = simak.run("rerank", folder, "a", "--query=b")
    assert (done.returncode, b"processing_kwargs.chat_template in" in done.stderr) == (1, True), done.stderr


def test_a_text_with_no_tokens_has_no_entities(simak):
    assert simak.json("tag", MODELS / "bert-tag", " ")[0]["entities"] == []


def test_plain_output_is_one_line_of_items(simak):
    case = recorded_cases("bert-classify")["own"]
    done = simak.run("classify", MODELS / "bert-classify", "--precision", "f32", stdin="\nSnow fell.\n")
    items = [f"{item['label']} ({item['score']:.4f})" for item in case["results"][0]["labels"]]
    assert done.stdout.decode() == "\n" + "\t".join(items) + "\n"
