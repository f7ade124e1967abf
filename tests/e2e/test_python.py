"""The Python package's results and errors. It is held to the command and the server, and they to `transformers`."""

import ast
import dataclasses
import html
import itertools
import json
import math
import pickle
import re
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from served import BERT, FIXTURES, LLAMA, T5, TASKS, llama_with, serve, user

import simak as package

ROOT = FIXTURES.parents[1]
MODELS = {
    "llama": LLAMA,
    "t5": T5,
    "bert": BERT,
    "gru": FIXTURES / "recurrent/predict-gru",
    "pooling": FIXTURES / "recurrent/predict-gru-pooling",
    **{
        name: TASKS / name
        for name in (
            *("bert-classify", "bart-classify", "bert-tag", "bert-answer", "bert-fill", "bert-rerank", "bert-prompts"),
            "nllb",
        )
    },
}
TEXT = "Ada met Bo in Ély."
SERIES = [[step / 7, 0.5, -step / 9] for step in range(7)]
SAMPLING = {"temperature": 1.5, "top_k": 30, "top_p": 0.9, "min_p": 0.01, "seed": 2**63, "max_tokens": 20}
PENALTIES = {"repetition_penalty": 1.3, "presence_penalty": 0.4, "frequency_penalty": 0.7, "no_repeat_ngram": 2}
SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
CASES = [
    ("generate", "llama", TEXT, {"max_tokens": 12, "system": "Be brief."}),
    ("generate", "llama", TEXT, {"raw": True, "min_tokens": 9, **SAMPLING}),
    ("generate", "llama", [5, 9, 13], {"max_tokens": 30, **PENALTIES}),
    ("generate", "llama", user(TEXT), {"max_tokens": 40, "schema": SCHEMA}),
    ("generate", "t5", TEXT, {"beams": 3, "length_penalty": 2.0, "early_stopping": "never", "max_tokens": 9}),
    ("generate", "nllb", TEXT, {"source_lang": "fra_Latn", "target_lang": "deu_Latn", "max_tokens": 6}),
    ("chat", "llama", TEXT, {"max_tokens": 12}),
    ("score", "llama", TEXT, {"top_logprobs": 2}),
    ("score", "t5", TEXT, {"target": "Bo."}),
    ("embed", "bert", TEXT, {}),
    ("embed", "bert", TEXT * 99, {"truncate": True}),
    ("embed", "bert-prompts", TEXT, {"prompt": "Find: ", "dimensions": 5}),
    ("rerank", "bert-rerank", TEXT, {"query": "Who?", "logit": True}),
    ("classify", "bert-classify", TEXT, {}),
    ("classify", "bart-classify", TEXT, {"labels": ["a", "b"], "template": "On {}.", "multi_label": True}),
    ("tag", "bert-tag", TEXT * 9, {"aggregation": "max", "overlap": 5}),
    ("answer", "bert-answer", TEXT * 9, {"question": "Who?", "max_answer_tokens": 4, "window": 40, "overlap": 5}),
    ("fill", "bert-fill", "A<mask>a m<mask>t.", {"top_k": 2}),
    ("predict", "gru", SERIES, {}),
    ("tokenize", "t5", TEXT, {}),
    ("attention", "llama", user("a"), {"layers": [1], "heads": [0, 2], "max_tokens": 2}),
    ("attention", "pooling", [step[:1] for step in SERIES], {}),
    ("attention", "t5", "Fog.", {"target": "Bo."}),
]


@pytest.fixture(scope="module")
def models():
    return {name: package.load(folder, threads=1, reuse_prefixes=False) for name, folder in MODELS.items()}


@pytest.fixture(scope="module")
def server(simak):
    with serve(simak, "--threads=1", **MODELS) as running:
        yield running


def record_of(value):
    if isinstance(value, str):
        return {"text": value}
    return {{int: "token_ids", dict: "messages", list: "values"}[type(value[0])]: value}


def as_option(name, value):
    option = "--" + name.replace("_", "-")
    if isinstance(value, list):
        value = ",".join(map(str, value))
    return option if value is True else f"{option}={json.dumps(value) if isinstance(value, dict) else value}"


def assert_same(ours, theirs, where=""):
    """Everything in the JSON `theirs` is in `ours`, to the bit."""
    if isinstance(theirs, dict):
        for name in theirs.keys() - {"line", "timings", "truncated", "texts", "source_texts", "cached_tokens"}:
            part = ours[name] if isinstance(ours, dict) else getattr(ours, name)
            assert_same(max(part.values(), key=len) if name in ("layers", "heads") else part, theirs[name], name)
    elif isinstance(theirs, list):
        for our, their in zip(ours, theirs, strict=True):
            assert_same(our, their, where)
    elif isinstance(ours, float | np.float32) and where != "perplexity":
        assert np.float32(ours) == np.float32(theirs), where
    else:
        assert ours == theirs, where


def over_http(server, task, model, value, options):
    if task == "embed":
        [item] = server.json("/v1/embeddings", {"model": model, "input": value})["data"]
        return {"embedding": item["embedding"]}
    if task == "rerank":
        [item] = server.json("/v1/rerank", {"model": model, "documents": [value], **options})["results"]
        return {"score": item["relevance_score"]}
    if task not in ("generate", "chat"):
        return server.json(f"/v1/{task}", {"model": model, **record_of(value), **options})
    body = {"model": model, **options}
    body["num_beams"] = body.pop("beams", None)
    if schema := body.pop("schema", None):
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    if body.pop("raw", False) or model != "llama" or "token_ids" in record_of(value):
        return {"text": server.json("/v1/completions", {**body, "prompt": value})["choices"][0]["text"]}
    system = [{"role": "system", "content": body.pop("system")}] if "system" in body else []
    body["messages"] = system + (user(value) if isinstance(value, str) else value)
    return {"text": server.json("/v1/chat/completions", body)["choices"][0]["message"]["content"]}


@pytest.mark.parametrize(("task", "model", "value", "options"), CASES, ids=[f"{case[0]}-{case[1]}" for case in CASES])
def test_python_the_command_and_http_agree(models, simak, server, task, model, value, options):
    words = [as_option(name, option) for name, option in options.items()]
    [expected] = simak.json(task, MODELS[model], "--input=-", *words, stdin=json.dumps(record_of(value)))
    [whole] = models[model].map(task, [{**record_of(value), **options}])
    assert_same(whole, expected)
    if not (task == "embed" and options):  # That route is OpenAI's, and has none of these.
        assert_same(whole, over_http(server, task, model, value, options))

    rest = dict(options)
    first = [rest.pop(name) for name in ("query", "question") if name in rest]
    method = getattr(models[model], task)
    if field := {"embed": "embedding", "rerank": "score", "predict": "values"}.get(task):
        expected = expected[field]
    assert_same(method(*first, value, **rest), expected)
    assert_same(method(*first, [value] * 3, **rest), [expected] * 3)
    assert len(method(*first, [], **rest)) == 0


@pytest.mark.parametrize("precision", ["f32", "int8", "int4"])
def test_load_takes_the_commands_options(simak, precision):
    options = {"precision": precision, "context": 700, "step_tokens": 3, "kv_memory": 1 << 22, "threads": 2}
    words = [*(as_option(*item) for item in options.items()), "--rope-scaling=linear:2", "--no-weight-cache"]
    model = package.load(LLAMA, rope_scaling=("linear", 2), cache_weights=False, **options)
    assert_same(model.score(TEXT), simak.json("score", LLAMA, TEXT, *words)[0])
    assert (model.description.context, model.description.threads) == (700, 2)
    assert model.statistics().kv_capacity_bytes <= 1 << 22


def test_precisions_are_compared_and_cached_as_by_the_command(simak, tmp_path, monkeypatch):
    monkeypatch.setenv("SIMAK_CACHE", str(tmp_path))
    model, reference = package.load(T5, precision="int8", kv_int8=True), package.load(T5, precision="f32")
    words = ["--precision=int8", "--kv-precision=int8", "--against=f32", "--target=Bo."]
    expected, found = simak.json("score", T5, TEXT, "a", *words), model.compare(reference, [TEXT, "a"], target="Bo.")
    assert_same(found, expected)
    assert [dataclasses.asdict(entry) for entry in package.cached_weights()] == simak.json("cache") != []
    package.clear_cached_weights()
    assert simak.json("cache") == []
    with pytest.raises(TypeError, match="simak.Model"):
        model.compare("f32", TEXT)


def test_a_draft_changes_no_result(models):
    result = package.load(LLAMA, draft=LLAMA).generate(TEXT, **SAMPLING)
    plain = models["llama"].generate(TEXT, speculate=False, **SAMPLING)
    assert result.token_ids == plain.token_ids and plain.timings.drafted_tokens == 0
    with pytest.raises(package.BadRequestError, match="draft"):
        package.load(LLAMA, draft=T5)


def test_the_calls_that_load_no_weights(simak, models):
    [expected] = simak.json("inspect", T5, "--context=64", "--batch=3")
    found = package.inspect(T5, context=64, batch=3)
    assert_same(found, {name: expected[name] for name in ("parameters", "parts", "kv_bytes", "family", "width")})
    assert package.Tokenizer(T5).tokenize([TEXT]) == [models["t5"].tokenize(TEXT)]
    assert package.pull(T5) == T5
    assert simak.run("--version").stdout.decode().split()[-1] == package.__version__
    assert models["llama"].decode(models["llama"].tokenize("Ada").token_ids).endswith("Ada")


def test_arrays_and_iterators_are_inputs(models):
    texts, bert = ["a", "b c", TEXT], models["bert"]
    expected = np.stack([bert.embed(text) for text in texts])
    assert (expected.dtype, expected.flags.writeable) == (np.float32, True)
    for inputs in (tuple(texts), np.array(texts), iter(texts), [bert.tokenize(text).token_ids for text in texts]):
        np.testing.assert_array_equal(bert.embed(inputs), expected)
    ids = np.array([[5, 9, 13], [7, 7, 8]])
    np.testing.assert_array_equal(bert.embed(ids), [bert.embed(ids[0]), bert.embed([7, 7, 8])])
    np.testing.assert_array_equal(models["gru"].predict(np.array([SERIES] * 2)), [models["gru"].predict(SERIES)] * 2)


def test_map_goes_on_after_a_failure_and_reads_no_further_than_it_must(models):
    endless = itertools.chain(["a", None, "b" * 999], map(str, itertools.count()))
    first, none, long, *rest = itertools.islice(models["bert"].map("embed", endless), 3000)
    assert (type(none), none.index, type(long), long.index) == (package.BadTypeError, 1, package.BadRequestError, 2)
    np.testing.assert_array_equal([first.embedding, rest[2500].embedding], models["bert"].embed(["a", "2500"]))
    assert int(next(endless)) < 3000 + 1024


def test_the_coroutines_are_declared_as_the_methods_are():
    """A type checker cannot derive them: it would lose either the overloads or the arguments' names."""

    def declared(module):
        nodes = ast.walk(ast.parse(Path(module.__file__).read_text()))
        methods = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        tasks = (method for method in methods if method.name in typing.get_args(package.options.Task))
        return {(task.name, ast.unparse(task.args), ast.unparse(task.returns)) for task in tasks}

    assert declared(package.aio) == {task for task in declared(package.model) if task[2] != "Any"} != set()


def test_an_error_names_the_input_and_the_keyword(models):
    with pytest.raises(
        package.BadRequestError, match=r"^input 1: the input has \d+ tokens.* use `truncate`$"
    ) as caught:
        models["bert"].embed(["a", "b" * 999])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.index, str(copy)) == (package.BadRequestError, 1, str(caught.value))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m["bert"].generate("a"), package.UnsupportedError, "embed"),
        (lambda m: m["t5"].chat("a"), package.UnsupportedError, "chat"),
        (lambda m: m["llama"].chat("a", raw=True), ValueError, "chat template"),
        (lambda m: m["bert-classify"].classify("a", template="On {}."), ValueError, "needs `labels`"),
        (lambda m: m["bert"].embed(b"a"), TypeError, "not bytes"),
        (lambda m: m["bert"].embed({"a", "b"}), TypeError, "not set"),
        (lambda m: m["bert"].embed([1, 2.0]), TypeError, "token id: expected an int, not float"),
        (lambda m: m["bert"].embed([10**6]), ValueError, "1000000"),
        (lambda m: m["bert"].embed([2**40]), ValueError, "out of range"),
        (lambda m: m["bert"].embed("ok\ud83d"), ValueError, "surrogate"),
        (lambda m: m["bert"].embed("a", truncat=True), TypeError, "no 'truncat'; it takes truncate"),
        (lambda m: m["bert"].embed({"body": "a"}), TypeError, "needs one of 'text'"),
        (lambda m: m["bert"].embed(["a", {"text": "b", "dimensions": 2}]), ValueError, "differ in length"),
        (lambda m: m["bert"].map("embed", "abc"), TypeError, "not one str"),
        (lambda m: m["bert-rerank"].rerank(None, "a"), ValueError, "needs a query"),
        (lambda m: m["bart-classify"].classify("a", labels="b,c"), TypeError, "labels: expected a list"),
        (lambda m: m["llama"].generate("a", max_tokens=2.5), TypeError, "max_tokens: expected an int"),
        (lambda m: m["llama"].generate([{"role": "user"}]), TypeError, "no 'content'"),
        (lambda m: m["llama"].generate("a", schema={"type": object}), TypeError, "schema cannot be written as JSON"),
        (lambda m: m["gru"].predict([[1, 2, 3], [1, 2]]), ValueError, "has 2 values, but the first has 3"),
        (lambda m: m["gru"].predict(np.ones((7, 2))), ValueError, "3"),
        (lambda m: m["gru"].predict(np.ones((7, 3), complex)), TypeError, "not complex"),
        (lambda m: pickle.dumps(m["bert"]), TypeError, "simak.load in each process"),
        (lambda m: package.load(None), TypeError, "a str or a path"),
        (lambda m: package.load(LLAMA, precision="fp8"), ValueError, "one of f32, bf16"),
        (lambda m: package.load(FIXTURES), package.BadCheckpointError, "config.json"),
    ],
)
def test_what_is_wrong_is_named(models, call, error, message):
    with pytest.raises(error, match=message) as caught:
        call(models)
    assert isinstance(caught.value, package.Error)


ODD_VALUES = [
    *(True, 0, -1, 2**31 - 1, -(2**31), 2**64, 0.5, -1e39, math.nan, math.inf, "", "\0", "\udc80", "{", b"a", object()),
    *(
        [],
        [None],
        [-1],
        [2**31 - 1],
        [""],
        [[]],
        [[[1]]],
        [{}],
        ["a", 1],
        {},
        {1: 2},
        {-1: 2},
        {2: math.nan},
        {"a": "b"},
    ),
    *(np.array(3), np.zeros((2, 0)), np.ones((1, 1, 1, 1)), np.array(["a"]), np.array([1j]), [{"role": 1}], int),
]


@pytest.mark.parametrize(("task", "model", "value", "options"), {case[0]: case for case in CASES}.values())
def test_any_value_anywhere_gives_a_result_or_an_error(models, task, model, value, options):
    kind = getattr(package.options, f"{task.replace('chat', 'generate').title()}Options", None)
    record, outcomes = {**record_of(value), **options}, set()
    names = [*record, *getattr(kind, "__annotations__", ())]
    for name, odd in itertools.product(names, ODD_VALUES):
        [result] = models[model].map(task, [{**record, name: odd}])
        outcomes.add(isinstance(result, package.Error))
    for odd in ODD_VALUES:
        try:
            getattr(models[model], task)(*["Who?"] * (task in ("rerank", "answer")), odd)
        except package.Error:
            outcomes.add(True)
    [result] = models[model].map(task, [record])
    assert True in outcomes and not isinstance(result, package.Error)


@pytest.mark.parametrize(
    "options",
    [
        *({"max_tokens": 0}, {"min_tokens": -1}, {"beams": 0}, {"top_k": -1}, {"top_p": 1.5}, {"min_p": -0.1}),
        *({"temperature": -1}, {"temperature": math.nan}, {"repetition_penalty": 0}, {"no_repeat_ngram": -1}),
        *({"presence_penalty": math.inf}, {"length_penalty": math.nan}, {"logit_bias": {-1: 1}}),
        *({"seed": -1}, {"top_logprobs": -1}, {"early_stopping": 1}, {"tool_choice": "any"}),
    ],
    ids=str,
)
def test_a_setting_out_of_range_is_refused(models, options):
    with pytest.raises(package.BadRequestError):
        models["llama"].generate("a", **{"max_tokens": 2, **options})


def test_a_stream_adds_up_to_the_generation(models):
    llama, options = models["llama"], {**SAMPLING, "top_logprobs": 2, "logit_bias": {2: -100}}
    whole = llama.generate(TEXT, **options)
    stream = llama.stream(TEXT, **options)
    assert "".join(stream) == whole.text == str(whole) and list(stream) == []
    assert dataclasses.replace(stream.result(), timings=whole.timings) == whole == pickle.loads(pickle.dumps(whole))
    assert [token for delta in llama.stream(TEXT, **options).deltas() for token in delta.logprobs] == whole.logprobs
    assert [token.token_id for token in whole.logprobs] == whole.token_ids
    stopped = llama.stream(TEXT, **options, stop=whole.text[5:8]).result()
    assert (stopped.text, stopped.finish_reason) == (whole.text.partition(whole.text[5:8])[0], "stop")
    assert "".join(package.load(LLAMA).stream(TEXT, **options)) == whole.text


def test_tools_are_called_as_over_http(simak, tmp_path):
    template = (
        "{{ mood }}{{ tools | tojson }}{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ m.tool_call_id }}"
        "{% for c in m.tool_calls or [] %}<tool_call>"
        '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}</tool_call>'
        "{% endfor %}{% endfor %}[assistant]"
    )
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("one", "two")]
    made = {"id": "c1", "type": "function", "function": {"name": "one", "arguments": '{"ok": true}'}}
    messages = [*user("Go."), {"role": "assistant", "content": None, "tool_calls": [made]}]
    messages.append({"role": "tool", "tool_call_id": "c1", "content": "done"})
    options = {"tools": tools, "tool_choice": {"type": "function", "function": {"name": "two"}}}
    folder = llama_with(tmp_path / "long", context=2048, template=template)
    result = package.load(folder).chat(messages, template_variables={"mood": "calm"}, **options)
    with serve(simak, model=folder) as server:
        body = {"messages": messages, "chat_template_kwargs": {"mood": "calm"}, **options}
        reply = server.json("/v1/chat/completions", body)
    assert [dataclasses.asdict(call) for call in result.tool_calls] == [
        call["function"] for call in reply["choices"][0]["message"]["tool_calls"]
    ]
    assert (result.tool_calls[0].name, result.usage.prompt_tokens) == ("two", reply["usage"]["prompt_tokens"])


def test_attention_is_shown_and_saved(models, simak, tmp_path):
    result = models["t5"].attention('<b x="y">', target="Bo.")
    result.save(tmp_path / "ours.safetensors")
    simak.run("attention", T5, '<b x="y">', "--target=Bo.", f"--output={tmp_path}/theirs.safetensors")
    assert (tmp_path / "ours.safetensors").read_bytes() == (tmp_path / "theirs.safetensors").read_bytes()
    page = re.fullmatch(r'<iframe [^<>]* srcdoc="([^"<>]*)"></iframe>', result._repr_html_())[1]
    assert html.unescape(page) == result.html()
    cross = result.maps["cross"]
    del result
    np.testing.assert_array_equal(cross, safetensors.numpy.load_file(tmp_path / "theirs.safetensors")["cross"])


def test_attention_draws_in_a_notebooks_frame(models, browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.set_content(models["bert"].attention("Fog.")._repr_html_())
    page.frame_locator("iframe").locator("canvas").first.wait_for(state="attached")
    page.wait_for_timeout(500)  # The viewer would write its address by then.
    assert faults == []


def test_progress_is_shown_only_if_it_is_wanted(models, capsys):
    models["bert"].embed(["a"] * 50)
    assert capsys.readouterr() == ("", "")
    models["bert"].embed(["a"] * 50, progress=True)
    out, err = capsys.readouterr()
    assert out == "" and re.match(r"\r\[#* *\] \d+ of 50, ", err) and err.endswith(" \r")


def fields_in(header):
    """(struct, field) for each data member."""
    source = re.sub(r"//.*", "", (ROOT / "include/simak" / header).read_text())
    for struct, body in re.findall(r"^struct (\w+)[^\n]*\{\n(.*?)^\};", source, re.M | re.S):
        yield from ((struct, name) for name in re.findall(r"^  \w[^(){}=;]*\b(\w+)(?: = [^;]+)?;", body, re.M))


@pytest.mark.parametrize(
    ("header", "left_out"),
    [
        ("request.h", set()),
        # These are `simak bench`'s.
        ("result.h", {"read_bytes_per_second", "matrix_flops"}),
    ],
)
def test_the_binding_has_every_field_of_the_cpp_api(header, left_out):
    binding = "".join(path.read_text() for path in (ROOT / "python/binding").glob("*.cpp"))
    fields = list(fields_in(header))
    assert len(fields) > 80
    assert [item for item in fields if item[1] not in left_out and not re.search(rf"\.{item[1]}\b", binding)] == []


def test_the_binding_calls_all_of_the_cpp_api():
    binding = "".join(path.read_text() for path in (ROOT / "python/binding").glob("*.cpp"))
    source = re.sub(r"//.*", "", (ROOT / "include/simak/engine.h").read_text())
    missing = {name for name in re.findall(r" ([a-z_]+)\(", source) if not re.search(rf"\b{name}\b", binding)}
    assert missing == {"open_together", "bytes_of", "measure_limits"}  # These are for the server and `simak bench`.


def test_the_declared_keywords_are_those_that_are_read(models):
    calls = {
        "Load": lambda **wrong: package.load(LLAMA, **wrong),
        "Inspect": lambda **wrong: package.inspect(T5, **wrong),
    }
    calls["Compare"] = lambda **wrong: models["t5"].compare(models["t5"], [], **wrong)
    for task, model, *_ in CASES:
        calls[task.title()] = lambda task=task, model=model, **wrong: models[model].map(task, [], **wrong)
    for name, kind in vars(package.options).items():
        if name.endswith("Options"):
            with pytest.raises(TypeError, match="it takes") as caught:
                calls[name.removesuffix("Options")](wrong=1)
            read = set(str(caught.value).partition("it takes ")[2].split(", ")) - {"query", "question", "reference"}
            assert read == set(kind.__annotations__), name


def test_every_declared_field_of_a_result_is_set(models):
    results = [package.inspect(T5), models["llama"].description, models["llama"].statistics()]
    results += [next(models[model].map(task, [value], **options)) for task, model, value, options in CASES]
    results += models["llama"].stream("a", max_tokens=3, top_logprobs=1).deltas()
    for result in results:
        assert repr(result).startswith(f"{type(result).__name__}(")  # It reads each field, and each part's.
    assert (Path(package.__file__).parent / "py.typed").exists()


def test_the_documented_examples_run(real_model, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    assert len(blocks) > 4
    source = "\n".join(blocks)
    for model in set(re.findall(r'"([\w-]+/[\w.-]+)"', source)):
        source = source.replace(model, str(real_model(model)))
    (tmp_path / "examples.py").write_text(source)
    done = subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for comment in re.findall(r"^print\(.*\)  # (.*)", source, re.M):
        assert comment in done.stdout.splitlines()
