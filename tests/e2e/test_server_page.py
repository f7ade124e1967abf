"""The page at `/` of `simak serve`, in headless Chromium, against the command line's JSON for the same input."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from served import FIXTURES, serve

MARKUP = "</script><b>"
#: The emoji is one code point, and two of JavaScript's characters.
TEXT = f"😀 a {MARKUP} cat"
LINES = [TEXT, "a heron", "the ferry"]
SERIES = json.dumps([step / 20 for step in range(20)])
KEY = "open-sesame"
MODELS = {
    "llama": FIXTURES / "models/llama",
    "t5": FIXTURES / "models/t5",
    MARKUP: FIXTURES / "models/gpt2",
    "series": FIXTURES / "recurrent/predict-33",
    **{
        name: FIXTURES / "tasks/models" / name
        for name in ("bart-classify", "bert-answer", "bert-fill", "bert-rerank", "bert-tag")
    },
}


@pytest.fixture(scope="module")
def address(simak):
    with serve(simak, **MODELS) as server:
        yield f"{server.url}/"


@pytest.fixture
def locked_address(simak):
    with serve(simak, "--api-key", KEY, llama=MODELS["llama"]) as server:
        yield f"{server.url}/"


class Trial:
    """The page, as a reader uses it."""

    def __init__(self, page):
        self.page = page
        self.result = page.get_by_role("region", name="Result")
        self.viewer = page.get_by_role("region", name="Attention")
        self.status = page.locator("#status")
        self.error = page.get_by_role("alert")

    def choose(self, model, task, **fields):
        self.page.get_by_label("Model", exact=True).select_option(model)
        self.page.get_by_label("Task", exact=True).select_option(task)
        self.fill(**fields)

    def fill(self, **fields):
        for name, value in fields.items():
            self.page.locator(f"[name={name}], input#{name}").fill(str(value))

    def press(self, button="Run", error=""):
        self.page.get_by_role("button", name=button, exact=True).press("Enter")
        self.wait(error)

    def wait(self, error=""):
        self.page.wait_for_selector("#result[aria-busy=false]")
        shown = self.error.text_content()
        assert error in shown and bool(shown) == bool(error), shown

    def texts(self, selector):
        return self.result.locator(selector).all_text_contents()

    def expect_bars(self, labels, scores):
        assert self.texts("th") == list(labels)
        assert [float(text) for text in self.texts(".bar + td")] == pytest.approx(list(scores), abs=5.1e-5)

    def expect_map(self, kind, weights, keys):
        """Reads the last query's weight for the first key, in the last head."""
        self.viewer.get_by_label("Map", exact=True).select_option(kind)
        self.viewer.get_by_role("application").focus()
        for key in ["1", "End", "Shift+End", "3", "End", "Shift+Home"]:
            self.page.keyboard.press(key)
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert float(self.viewer.locator("strong").text_content()) == pytest.approx(weights[-1][-1][-1][0], abs=5.1e-5)
        assert self.viewer.locator(".passage .token").all_text_contents() == [key.strip() or "␣" for key in keys]


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page(viewport={"width": 1100, "height": 760})
    faults, requests = [], []
    # Chromium logs each 4xx too, and `Trial.wait` accounts for those.
    is_fault = re.compile(r"(?!Failed to load resource: .* status of 40[01])").match
    page.on("console", lambda entry: entry.type == "error" and is_fault(entry.text) and faults.append(entry.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    return page, faults, requests


@pytest.fixture
def visit(tab):
    """Opens an address. Every test also shows that no error is logged, no text becomes markup, and nothing but that
    address and the API below it is asked for."""
    page, faults, requests = tab
    faults.clear()
    requests.clear()

    def visit(url):
        page.goto(url)
        return Trial(page)

    yield visit
    assert faults == [] and page.locator("b").count() == 0
    assert [url for url in requests if url != requests[0] and not url.startswith(f"{requests[0]}v1/")] == []


@pytest.fixture
def trial(visit, address):
    return visit(address)


@pytest.fixture(scope="module")
def cli(simak):
    return lambda command, model, *args: simak.json(command, MODELS[model], *args)


def test_models_offer_their_tasks_with_examples_that_run(trial):
    offered = {
        "llama": ["chat", "generate", "score", "embed", "tokenize"],
        "t5": ["generate", "score", "tokenize"],
        "series": ["predict"],
    }
    for model, tasks in offered.items():
        trial.choose(model, tasks[0])
        expect(trial.page.locator("#task option")).to_have_text(tasks)
        trial.press()
    for model in ("bert-fill", "bert-rerank"):
        trial.choose(model, model.partition("-")[2])
        trial.press()
        assert trial.texts(".bar")
    assert trial.page.locator("#model option").all_text_contents() == list(MODELS)


def test_a_conversation_by_keyboard(trial, cli):
    replies = cli("chat", "llama", MARKUP, "more", "--system", "Hush", "--max-tokens", 8, "--temperature", 0)
    trial.choose("llama", "chat", system="Hush", max_tokens=8, text="")
    for message in (MARKUP, "more"):
        trial.page.keyboard.type(message)
        trial.page.keyboard.press("Enter")
        trial.wait()
    assert trial.texts("article p:last-child") == [MARKUP, replies[0]["text"], "more", replies[1]["text"]]
    usage = replies[1]["usage"]
    counts = f"{usage['prompt_tokens']} tokens in · {usage['completion_tokens']} out"
    expect(trial.status).to_have_text(re.compile(f"{counts}.* tokens/s"))

    trial.press("Show attention")
    expect(trial.viewer.locator(".passage .token")).to_have_count(usage["prompt_tokens"])
    trial.press("Clear")
    assert trial.texts("article") == [] and trial.viewer.count() == 0


@pytest.mark.parametrize(("model", "start"), [(MARKUP, MARKUP), ("t5", "")])
def test_generate(trial, cli, model, start):
    (expected,) = cli("generate", model, MARKUP, "--max-tokens", 9, "--temperature", 0)
    trial.choose(model, "generate", text=MARKUP, max_tokens=9)
    trial.press()
    assert expected["text"] and trial.texts("p") == [start + expected["text"]]


def test_stop_ends_a_request_and_the_next_one_runs(trial):
    trial.choose("llama", "generate", max_tokens=4)
    # A tiny model would finish first, so the request is held back.
    trial.page.route("**/v1/completions", lambda route: None)
    trial.page.get_by_role("button", name="Run").press("Enter")
    with trial.page.expect_event("requestfailed"):
        trial.press("Stop")
    trial.page.unroute_all()
    expect(trial.status).to_have_text("Stopped")
    expect(trial.page.get_by_role("button", name="Run")).to_be_focused()
    trial.press()
    expect(trial.status).to_contain_text("4 out")


def test_reasoning_is_kept_apart_and_a_broken_stream_is_an_error(trial):
    deltas = [{"reasoning_content": MARKUP}, {"content": "yes"}]
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    begun = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in [*chunks, usage])
    endings = {"data: [DONE]\n\n": "", "": "connection ended", 'data: {"error": {"message": "a NaN"}}\n\n': "a NaN"}
    trial.choose("llama", "chat")
    for ending, error in endings.items():
        body = begun + ending
        trial.page.route("**/chat/completions", lambda route, _, body=body: route.fulfill(body=body), times=1)
        trial.fill(text="well?")
        trial.press(error=error)
        assert trial.texts("p") == ["", "well?", MARKUP, "yes"]


def test_score_and_tokenize(trial, cli):
    trial.choose("llama", "score", text=MARKUP)
    trial.press()
    trial.expect_bars(MARKUP, np.exp(cli("score", "llama", MARKUP)[0]["logprobs"]))
    trial.choose("t5", "score", text="a", target="cat")
    trial.press()
    trial.expect_bars([*"cat", "</s>"], np.exp(cli("score", "t5", "a", "--target", "cat")[0]["logprobs"]))
    trial.choose("llama", "tokenize", text=MARKUP)
    trial.press()
    (expected,) = cli("tokenize", "llama", MARKUP)
    assert trial.texts(".token") == expected["tokens"]
    assert trial.texts("small") == [str(token) for token in expected["token_ids"]]


def test_classify_fill_and_rerank(trial, cli):
    trial.choose("bart-classify", "classify", text=TEXT, labels=f"{MARKUP}, sport")
    trial.press()
    labels = cli("classify", "bart-classify", TEXT, "--labels", f"{MARKUP},sport")[0]["labels"]
    trial.expect_bars([label["label"] for label in labels], [label["score"] for label in labels])
    track, bar = (trial.result.locator(".bar div").nth(index).bounding_box()["width"] for index in (0, 1))
    assert bar == pytest.approx(track * labels[0]["score"], abs=1)

    trial.choose("bert-fill", "fill", text="a <mask> b <mask>")
    trial.press()
    fillers = [filler for mask in cli("fill", "bert-fill", "a <mask> b <mask>")[0]["masks"] for filler in mask]
    trial.expect_bars([filler["text"] for filler in fillers], [filler["score"] for filler in fillers])

    trial.choose("bert-rerank", "rerank", query="who", documents="\n\n".join(LINES))
    trial.press()
    scores = [result["score"] for result in cli("rerank", "bert-rerank", "--query", "who", *LINES)]
    order = np.argsort(scores)[::-1]
    trial.expect_bars([LINES[index] for index in order], [scores[index] for index in order])


def test_entities_and_answers_are_marked_by_code_points(trial, cli):
    trial.choose("bert-tag", "tag", text=TEXT)
    trial.press()
    entities = cli("tag", "bert-tag", TEXT)[0]["entities"]
    assert entities and trial.texts("mark") == [entity["text"] for entity in entities]
    assert trial.texts("p") == [TEXT]

    trial.choose("bert-answer", "answer", question="who", text=TEXT)
    trial.press()
    (answer,) = cli("answer", "bert-answer", "--question", "who", TEXT)
    assert answer["start"] > 0 and trial.texts("mark") == [answer["text"]]
    assert trial.texts("p") == [TEXT]


def test_embed_gives_the_similarity_of_lines(trial, cli):
    trial.choose("llama", "embed", input="\n".join(LINES))
    trial.press()
    vectors = np.array([result["embedding"] for result in cli("embed", "llama", *LINES)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert trial.texts("bdi") == LINES
    assert [float(text) for text in trial.texts("th ~ td")] == pytest.approx((vectors @ vectors.T).ravel(), abs=5.1e-4)


def test_attention_of_a_translator(trial, cli):
    (expected,) = cli("attention", "t5", MARKUP, "--target", "cat", "--layers", "1", "--heads", "0-1")
    trial.choose("t5", "score", text=MARKUP, target="cat", layers="1", heads="0-1")
    trial.press("Show attention")
    assert trial.viewer.get_by_label("Layer", exact=True).locator("option").all_text_contents() == ["1"]
    for kind in ("encoder", "decoder", "cross"):
        trial.expect_map(kind, expected["maps"][kind], expected["tokens" if kind == "decoder" else "source_tokens"])


def test_attention_of_a_continuation_has_no_chat_template(trial, cli):
    (expected,) = cli("attention", "llama", MARKUP, "--raw")
    trial.choose("llama", "generate", text=MARKUP)
    trial.press("Show attention")
    trial.expect_map("decoder", expected["maps"]["decoder"], expected["tokens"])


def test_a_prediction_and_its_one_query(trial, cli):
    trial.choose("series", "predict", values=SERIES)
    trial.press()
    (value,) = cli("predict", "series", SERIES)[0]["values"]
    assert trial.texts("strong") == [f"{value:.4f}"]
    trial.press("Show attention")
    (expected,) = cli("attention", "series", SERIES)
    steps = [f"{number}: {value}" for number, value in enumerate(expected["tokens"], 1)]
    trial.expect_map("encoder", expected["maps"]["encoder"], steps)
    expect(trial.viewer.get_by_role("status")).to_contain_text("query 0 (all)")


def test_errors_are_shown_and_lose_nothing(trial):
    trial.choose("series", "predict")
    trial.press()
    trial.fill(values="1 2")
    trial.press(error="Values must be a JSON list")
    assert trial.texts("*") == []

    trial.choose("llama", "chat", text="a" * 600, layers="2-1")
    trial.press("Show attention", error="Layers must be numbers")
    trial.press(error="512")
    assert trial.texts("article") == []
    expect(trial.page.get_by_label("Message", exact=True)).to_have_value("a" * 600)


def test_the_page_works_under_a_path_prefix(visit, tab, address):
    def proxy(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/prefix/", "/")))

    page = tab[0]
    page.route(f"{address}prefix/**", proxy)
    trial = visit(f"{address}prefix/")
    trial.choose("llama", "tokenize", text="a")
    trial.press()
    page.unroute_all()
    assert trial.texts(".token") == ["<s>", "a"]


def test_the_key_is_asked_for_and_not_stored(visit, locked_address):
    trial = visit(locked_address)
    page, dialog = trial.page, trial.page.get_by_role("dialog")
    for reason, key in (("needs an API key", "wrong"), ("refused that key", KEY)):
        expect(dialog).to_contain_text(reason)
        expect(dialog.get_by_label("API key")).to_be_focused()
        page.keyboard.type(key)
        page.keyboard.press("Enter")
    trial.choose("llama", "chat", max_tokens=2)
    trial.press()
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    assert page.evaluate("sessionStorage.length") == 0 and page.url == locked_address

    page.reload()
    expect(dialog).to_contain_text("needs an API key")
    page.keyboard.press("Escape")
    expect(trial.error).to_contain_text("API key")
