"""The task routes against the command line, and the server's description of itself."""

import json
import re

import jsonschema
import pytest
from served import FIXTURES, LLAMA, T5, TASKS, llama_with, serve, user
from test_server_structured import FLAT, TEMPLATES, WRAPPED

MODELS = {
    "llama": LLAMA,
    "t5": T5,
    "gru": FIXTURES / "recurrent/predict-gru",
    **{
        name: TASKS / name
        for name in ("bert-classify", "bart-classify", "bert-tag", "bert-answer", "bert-fill", "bert-rerank")
    },
}
TEXT = "Ada met Bo in Ely."
SERIES = [[step / 7, 0.5, -step / 9] for step in range(7)]
CASES = [
    ("score", "llama", {"text": TEXT}, {"top_logprobs": 2}),
    ("score", "llama", {"token_ids": [5, 9, 13]}, {}),
    ("score", "t5", {"text": TEXT, "target": "Bo."}, {}),
    ("classify", "bert-classify", {"text": TEXT, "text_pair": "They met."}, {}),
    ("classify", "bert-classify", {"text": TEXT * 9}, {"truncate": True}),
    ("classify", "bart-classify", {"text": TEXT}, {"labels": ["a", "b"], "template": "On {}.", "multi_label": True}),
    ("tag", "bert-tag", {"text": TEXT * 9}, {"aggregation": "max", "overlap": 5}),
    (
        "answer",
        "bert-answer",
        {"text": TEXT * 9, "question": "Who?"},
        {"max_answer_tokens": 4, "window": 40, "overlap": 5},
    ),
    ("fill", "bert-fill", {"text": "A<mask>a m<mask>t."}, {"top_k": 2}),
    ("predict", "gru", {"values": SERIES}, {}),
    ("tokenize", "t5", {"text": TEXT}, {}),
    ("attention", "llama", {"messages": user("a")}, {"layers": [1], "heads": [0, 2], "max_tokens": 2}),
    ("attention", "llama", {"text": "Fog."}, {"raw": True}),
    ("attention", "t5", {"text": "Fog.", "target": "Bo."}, {}),
]


@pytest.fixture(scope="module")
def server(simak):
    with serve(simak, **MODELS) as running:
        yield running


def check_described(server, path, *answers):
    """The answers follow the route's schema, and have no member that it leaves out."""

    def closed(schema):
        return {**schema, "additionalProperties": False} if "properties" in schema else schema

    description = json.loads(server.request("/openapi.json").text, object_hook=closed)
    [operation] = description["paths"][path].values()
    schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
    validator = jsonschema.Draft202012Validator({**schema, "components": description["components"]})
    for answer in answers:
        validator.validate(answer)
        assert not validator.is_valid({**answer, "unheard_of": 1})


def as_option(name, value):
    option = "--" + name.replace("_", "-")
    return option if value is True else f"{option}={','.join(map(str, value)) if isinstance(value, list) else value}"


@pytest.mark.parametrize(("task", "model", "fields", "options"), CASES)
def test_a_route_answers_as_its_command(server, simak, task, model, fields, options):
    fields = {**fields, "id": "x"}
    words = [as_option(name, value) for name, value in options.items()]
    [expected] = simak.json(task, MODELS[model], "--input=-", *words, stdin=json.dumps(fields))
    del expected["line"]
    lone = server.json(f"/v1/{task}", {"model": model, **fields, **options})
    both = server.json(f"/v1/{task}", {"model": model, "inputs": [fields] * 2, **options})
    assert both == {"results": [lone] * 2}
    check_described(server, f"/v1/{task}", lone, both)
    if task == "attention":  # These tokens read as they are spelt.
        assert (lone.pop("texts"), lone.pop("source_texts", None)) == (lone["tokens"], lone.get("source_tokens"))
    assert lone == expected


def test_inputs_may_be_texts_that_share_a_field(server):
    lone = [server.json("/v1/answer", {"text": text, "question": "Who?"}) for text in (TEXT, "Bo left.")]
    assert server.json("/v1/answer", {"inputs": [TEXT, "Bo left."], "question": "Who?"})["results"] == lone


def test_a_bad_input_is_named(server):
    assert server.error("/v1/answer", {"text": TEXT})["param"] == "question"
    assert server.error("/v1/tag", {})["param"] == "text"
    assert server.error("/v1/tag", {"inputs": ["a"], "text": "b"})["param"] == "text"
    assert server.error("/v1/tag", {"inputs": ["a", {"txet": "b"}]})["param"] == "inputs[1].txet"
    assert server.error("/v1/score", {"text": TEXT})["param"] == "model"
    assert server.error("/v1/fill", {"inputs": ["<mask>", "no mask"]})["message"].startswith("input 1: ")
    assert server.error("/v1/tokenize", {"model": "gru", "text": "a"})


def test_advice_names_parameters_and_not_the_commands_options(server):
    assert server.error("/v1/score", {"model": "t5", "text": TEXT})["message"].endswith('give one with "target"')
    assert server.error("/v1/fill", {"text": "<mask>" + "a" * 999})["message"].endswith('use "truncate"')


def test_a_request_that_lacks_a_model_or_a_route_is_told_what_there_is(server, simak):
    assert "llama or " in server.error("/v1/score", {"text": TEXT})["message"]
    assert "/v1" in server.error("/chat/completions", {}, status=404)["message"]
    assert server.error("/v1/attention", {"model": "llama", "values": [1]})["message"].endswith('give "text"')
    with serve(simak, llama=MODELS["llama"]) as lone:
        assert lone.error("/v1/tag", {"text": TEXT})["message"].startswith("no model of this server has the task tag")


def test_attention_maps_have_a_limit(server):
    body = {"model": "t5", "text": "a" * 900}
    assert "at most 4194304" in server.error("/v1/attention", body)["message"]
    assert "at most 2097152" in server.error("/v1/attention", {"model": "t5", "inputs": ["a" * 700] * 2})["message"]


@pytest.mark.parametrize("path", ["/v1/rerank", "/v2/rerank", "/rerank"])
def test_rerank_orders_the_scores_of_the_cli(server, simak, path):
    texts = ["Herons nest in spring.", "Herons are grey.", "Trains leave hourly."]
    scores = [line["score"] for line in simak.json("rerank", MODELS["bert-rerank"], "--query=When?", *texts)]
    expected = [
        {"index": index, "relevance_score": scores[index], "document": {"text": texts[index]}}
        for index in sorted(range(3), key=lambda index: -scores[index])
    ]
    body = {"model": "bert-rerank", "query": "When?", "documents": [texts[0], {"text": texts[1]}, texts[2]]}
    assert server.json(path, {**body, "return_documents": True, "top_n": 2})["results"] == expected[:2]
    assert [result["index"] for result in server.json(path, body)["results"]] == [entry["index"] for entry in expected]


def test_openapi_describes_the_routes_and_what_they_accept(server):
    paths = server.json("/openapi.json")["paths"]
    manual = (FIXTURES.parents[1] / "docs/server.md").read_text()
    assert {(method.upper(), path) for path in paths for method in paths[path]} == set(
        re.findall(r"`(GET|POST) (/\S*)`", manual)
    )
    samples = {"string": "a", "number": 0.5, "boolean": True, "array": [[]], "object": {"a": 1}}
    for path, operations in paths.items():
        if "get" in operations:
            assert server.request(path.replace("{model}", "t5")).status == 200
            assert server.error(path, {}, status=405)
            continue
        assert server.error(path, status=405)
        assert server.error(path, {"unheard_of": 1})["param"] == "unheard_of"
        schema = operations["post"]["requestBody"]["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator.check_schema(schema)
        validator = jsonschema.Draft202012Validator(schema)
        for name, described in schema["properties"].items():
            for value in [*samples.values(), 1, *described.get("enum", [])] if name != "model" else []:
                # Only a body that has passed the check of its parameters gets as far as its model.
                status = server.request(path, {"model": "absent", name: value}).status
                assert status == (404 if validator.is_valid({name: value}) else 400), (path, name, value)


def test_openapi_describes_the_other_answers(simak, tmp_path):
    chat = {"model": "llama", "messages": user("a"), "max_tokens": 2}
    prompt = {"model": "llama", "prompt": "ab", "max_tokens": 2}
    response = {"model": "llama", "input": "a", "max_output_tokens": 2}
    call = {"model": "caller", "tool_choice": "required"}
    bodies = {
        "/v1/chat/completions": [
            chat,
            {**chat, "logprobs": True, "top_logprobs": 1},
            {**chat, **call, "tools": WRAPPED[1:], "max_tokens": 150},
        ],
        "/v1/completions": [prompt, {**prompt, "echo": True, "logprobs": 1}],
        "/v1/responses": [response, {**response, **call, "tools": FLAT[1:], "max_output_tokens": 150}],
        "/v1/embeddings": [{"model": "llama", "input": "a", "encoding_format": form} for form in ["float", "base64"]],
        "/v2/rerank": [{"query": "a", "documents": ["b"], "return_documents": True}],
        **{path: [None] for path in ["/v1/models", "/v1/models/{model}", "/health"]},
    }
    caller = llama_with(tmp_path / "caller", template=TEMPLATES["hermes"])
    with serve(simak, llama=LLAMA, caller=caller, ranker=MODELS["bert-rerank"]) as server:
        for path, some in bodies.items():
            check_described(server, path, *(server.json(path.format(model="llama"), body) for body in some))


def test_the_page_runs_only_its_own_script(server):
    response = server.request("/")
    policy = response.headers["Content-Security-Policy"]
    [nonce] = set(re.findall(r"'nonce-(\w+)'", policy))
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert re.findall(r"<(script|style) nonce=\"(\w+)\">", response.text) == [("style", nonce), ("script", nonce)]
    assert nonce not in server.request("/").text
