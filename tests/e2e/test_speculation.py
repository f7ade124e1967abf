"""Drafts change nothing but the speed. Their lengths depend on the clock, so no test expects an exact count."""

import json
import shutil

import pytest
from served import FIXTURES, LLAMA, T5, serve, user

MODELS = FIXTURES / "models"
GREEDY, SAMPLED = ["--temperature", 0], ["--temperature", 0.7, "--top-k", 3, "--seed", 7]
TEXTS = "the cat sat on the mat\nab ab ab ab ab ab\nA\n"


def results(simak, model, *args, texts=TEXTS):
    """The results without what may vary, and how many drafted tokens were accepted."""
    found = simak.json("generate", model, "--input", "-", "--beams", 1, *args, stdin=texts)
    timings = [result.pop("timings") for result in found]
    assert all(each["accepted_tokens"] <= each["drafted_tokens"] for each in timings)
    return found, sum(each["accepted_tokens"] for each in timings)


@pytest.mark.parametrize("settings", [GREEDY, SAMPLED], ids=["greedy", "sampled"])
@pytest.mark.parametrize(("model", "draft"), [("llama", "mistral"), ("gemma2", "llama"), ("t5-flan", "t5")])
def test_every_kind_of_draft_gives_the_same_result(simak, model, draft, settings):
    args = [MODELS / model, *settings, "--max-tokens", 120, "--min-tokens", 120]
    plain, accepted = results(simak, *args, "--speculate", "off")
    assert accepted == 0
    for more in [], ["--draft", MODELS / draft]:
        assert results(simak, *args, *more)[0] == plain


def test_a_copied_text_is_drafted_and_a_stop_string_ends_it_within_a_draft(simak, real_model):
    text = (
        "The ferry leaves the northern harbour at nine, calls at three islands, and is back before the market closes."
    )
    args = [real_model("HuggingFaceTB/SmolLM2-135M-Instruct"), "--raw", *GREEDY, "--max-tokens", 30, "--stop", "mark"]
    texts = f"{text} {text} The ferry"
    drafted, accepted = results(simak, *args, texts=texts)
    assert drafted == results(simak, *args, "--speculate", "off", texts=texts)[0]
    assert drafted[0]["text"] == text.removeprefix("The ferry").removesuffix("market closes.")
    assert accepted > 0


def test_the_server_drafts_within_a_schema_and_counts_it(simak):
    schema = {"type": "array", "items": {"const": "tick tock"}, "minItems": 12, "maxItems": 12}
    request = {
        "model": "llama",
        "messages": user("a"),
        "response_format": {"type": "json_schema", "json_schema": {"name": "ticks", "schema": schema}},
        "temperature": 1,
        "seed": 1,
        "logprobs": True,
        "top_logprobs": 2,
    }
    with serve(simak, "--draft", MODELS / "mistral", llama=LLAMA, t5=T5) as server:
        plain = server.json("/v1/chat/completions", {**request, "speculate": False})["choices"]
        assert json.loads(plain[0]["message"]["content"]) == ["tick tock"] * 12
        assert server.metric("drafted_tokens_total") == 0
        assert server.json("/v1/chat/completions", request)["choices"] == plain
        assert server.metric("drafted_tokens_total") >= server.metric("accepted_tokens_total") > 0


def test_a_draft_model_that_does_not_fit_is_refused_by_name(simak, tmp_path):
    swapped = shutil.copytree(LLAMA, tmp_path / "swapped")
    for path in swapped.glob("tokenizer*.json"):
        path.write_text(path.read_text().replace("<mask>", "<hole>"))
    for model, draft, cause in [
        (LLAMA, swapped, '"<hole>"'),
        (LLAMA, T5, "decoder-only"),
        (MODELS / "marian-two-vocabularies", T5, "vocabulary of 101 tokens"),
    ]:
        done = simak.run("generate", model, "a", "--draft", draft)
        assert done.returncode != 0
        assert str(draft) in done.stderr.decode()
        assert cause in done.stderr.decode()
