"""`attention`, against the eager attention of transformers. test_attention_page.py has the page."""

import json
import re

import numpy as np
import pytest
from agreement import FIXTURES, flags
from safetensors import safe_open
from safetensors.numpy import load_file

MODELS = FIXTURES / "models"
CASES = json.loads((FIXTURES / "attention/cases.json").read_text(encoding="utf-8"))
EXPECTED = load_file(FIXTURES / "attention/maps.safetensors")
TINY = [name for name in CASES if "/" not in name]


def capture(simak, folder, name, *options):
    case = CASES[name]
    chosen = [f"--{key}={','.join(map(str, case[key]))}" for key in ("layers", "heads")]
    settings = {**case["options"], "temperature": 0} if case["options"] else {}
    settings.pop("do_sample", None)
    line = json.dumps(case["line"])
    return simak.json("attention", folder, *chosen, *flags(settings), *options, "--input", "-", stdin=line)[0]


def check(result, name, tolerance):
    case = CASES[name]
    expected = {key.split()[1]: maps for key, maps in EXPECTED.items() if key.split()[0] == name}
    assert result["maps"].keys() == expected.keys()
    assert (result["layers"], result["heads"]) == (case["layers"], case["heads"])
    if "cross" in expected:
        assert (result["source_tokens"], result["tokens"][1:]) == (case["prompt"], case["generated"])
    else:
        assert result["tokens"] == case["prompt"] + case["generated"]
    for kind, maps in expected.items():
        assert np.shape(result["maps"][kind]) == maps.shape
        assert np.abs(result["maps"][kind] - maps).max() <= tolerance, kind


@pytest.mark.parametrize("name", TINY)
def test_tiny_checkpoint(simak, name):
    result = capture(simak, MODELS / name, name, "--precision", "f32")
    check(result, name, 1e-4)
    divided = capture(simak, MODELS / name, name, "--precision", "f32", "--step-tokens", 7, "--threads", 1)
    assert divided["maps"] == result["maps"]


@pytest.mark.parametrize("name", [name for name in CASES if "/" in name])
def test_published_model(simak, real_model, name):
    check(capture(simak, real_model(name), name, "--precision", "f32"), name, 1e-4)


def test_a_cached_prefix_is_captured_too(simak):
    first, second = simak.json("attention", MODELS / "llama", *["a long enough prompt, " * 4] * 2)
    assert first["maps"] == second["maps"]
    assert np.allclose(np.sum(first["maps"]["decoder"], -1), 1, atol=1e-5)


def test_a_target_gives_the_maps_of_generating_it(simak):
    options = ["--max-tokens", 9, "--beams", 2]
    [written] = simak.json("generate", MODELS / "t5", "Snow fell.", *options)
    [generated] = simak.json("attention", MODELS / "t5", "Snow fell.", *options)
    line = json.dumps({"text": "Snow fell.", "target_ids": written["token_ids"]})
    [forced] = simak.json("attention", MODELS / "t5", "--input", "-", stdin=line)
    assert generated["text"] == written["text"] and generated["maps"] == forced["maps"]


def test_safetensors_holds_what_json_does(simak, tmp_path):
    arguments = ["attention", MODELS / "t5", "Snow fell.", "--target", "No.", "--heads", "0-1"]
    [result] = simak.json(*arguments)
    assert simak.run(*arguments, "--output", tmp_path / "maps.safetensors").returncode == 0
    with safe_open(tmp_path / "maps.safetensors", "numpy") as file:
        assert set(file.keys()) == {"encoder", "decoder", "cross"}
        for kind, maps in result["maps"].items():
            assert np.array_equal(file.get_tensor(kind), np.float32(maps))
        metadata = {key: json.loads(value) for key, value in file.metadata().items()}
    assert (metadata["tokens"], metadata["source_tokens"]) == (result["tokens"], result["source_tokens"])
    assert metadata["cross.heads"] == [0, 1]


def test_the_heat_map_names_each_token_s_strongest_key(simak):
    arguments = ["attention", MODELS / "llama", "river", "--raw", "--layers", 1, "--heads", 2]
    [result] = simak.json(*arguments)
    title, _, *rows = simak.run(*arguments).stdout.decode().splitlines()
    assert title == "decoder attention, layer 1, head 2"
    for token, weights, row in zip(result["tokens"], result["maps"]["decoder"][0][0], rows, strict=False):
        strongest = f"{result['tokens'][np.argmax(weights)]} {max(weights):.2f}"
        assert re.fullmatch(rf" *\d+ {token} *│[ ·░▒▓█]{{{2 * len(weights)}}}│ {strongest}.*", row)


def test_a_token_cannot_control_the_terminal(simak, real_model):
    folder = real_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    shown = simak.run("attention", folder, "a\x1b[2J\rb", "--raw", "--layers", 0).stdout
    assert b"\\x1b" in shown and b"\x1b" not in shown and b"\r" not in shown


def test_a_file_takes_one_input_and_a_failure_leaves_it_alone(simak, tmp_path):
    page = tmp_path / "maps.html"
    done = simak.run("attention", MODELS / "bert", "one", "two", "--output", page)
    assert done.returncode == 1 and b"input 2" in done.stderr and page.read_text().count("<!doctype") == 1
    before = page.read_bytes()
    assert simak.run("attention", MODELS / "bert", "x" * 999, "--output", page).returncode == 1
    assert page.read_bytes() == before and list(tmp_path.iterdir()) == [page]


@pytest.mark.parametrize(
    ("model", "arguments", "status", "words"),
    [
        ("llama", ["a", "--layers", "0,9"], 1, ["layer 9", "0 to 1"]),
        ("llama", ["a", "--heads", "99"], 1, ["head 99"]),
        ("llama", ["a", "--heads", "3-1"], 2, ["0,2-5"]),
        ("llama", ["a", "--layers", ""], 2, ["--layers"]),
        ("llama", ["a", "--target", "b"], 1, ["encoder-decoder"]),
        ("llama", ["a", "--beams", 2], 1, ["--max-tokens"]),
        ("bert", ["a", "--max-tokens", 3], 1, ["cannot generate"]),
        ("bert", ["a", "--json", "--output", "maps.html"], 2, ["--json"]),
        ("t5", ["a" * 120_000, "--context", 200_000], 1, ["120002 tokens", " MB", "--layers"]),
    ],
    ids=range(9),
)
def test_refusal_names_the_cause(simak, model, arguments, status, words):
    done = simak.run("attention", MODELS / model, *arguments)
    assert done.returncode == status and all(word in done.stderr.decode() for word in words), done.stderr
