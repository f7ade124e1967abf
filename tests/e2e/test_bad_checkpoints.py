"""Damaged copies of the tiny checkpoints, and inputs that a model cannot take: each gets a message with the cause."""

import json
import shutil

import numpy as np
import pytest
from agreement import FIXTURES
from safetensors.numpy import load_file, save_file

MODELS = FIXTURES / "models"
SHARDED = "llama-mqa-biases-sharded"
WEIGHTS = "model.safetensors"
QUERIES = "model.layers.1.self_attn.q_proj.weight"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 269060552\n".encode()


def setting(file="config.json", /, **values):
    def damage(folder):
        (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | values))

    return damage


def rope(**values):
    return setting(rope_parameters={"rope_theta": 1e4, **values})


def generation(**values):
    return setting("generation_config.json", **values)


def contents(file, change):
    return lambda folder: (folder / file).write_bytes(change((folder / file).read_bytes()))


def without(pattern):
    return lambda folder: min(folder.glob(pattern)).unlink()


def tensor(name, change):
    """`change` gets the tensor, or None if there is none, and returns None to remove it."""

    def damage(folder):
        tensors = load_file(folder / WEIGHTS)
        changed = change(tensors.pop(name, None))
        save_file(tensors if changed is None else tensors | {name: np.ascontiguousarray(changed)}, folder / WEIGHTS)

    return damage


def taken_from(other, file):
    return lambda folder: shutil.copy(MODELS / other / file, folder / file)


def dangling_weights(folder):
    (folder / WEIGHTS).unlink()
    (folder / WEIGHTS).symlink_to("moved-away")


def unknown_module(folder):
    modules = json.loads((folder / "modules.json").read_text())
    modules[2]["type"] = "sentence_transformers.models.LSTM"
    (folder / "modules.json").write_text(json.dumps(modules))


# The checkpoint, the damage, and the words that the message must hold.
DAMAGE = {
    "weights cut in the data": ("llama", contents(WEIGHTS, lambda b: b[:-100]), [WEIGHTS, "truncated"]),
    "weights cut in the header": ("llama", contents(WEIGHTS, lambda b: b[:100]), [WEIGHTS, "truncated"]),
    "weights empty": ("llama", contents(WEIGHTS, lambda _: b""), [WEIGHTS, "empty"]),
    "weights with bytes appended": ("llama", contents(WEIGHTS, lambda b: b + b[-64:]), [WEIGHTS]),
    "weights are an LFS pointer": ("llama", contents(WEIGHTS, lambda _: LFS_POINTER), [WEIGHTS, "LFS"]),
    "weights are a web page": ("llama", contents(WEIGHTS, lambda _: b"<!DOCTYPE html><html>Sign in"), ["HTML"]),
    "weights missing": ("llama", without(WEIGHTS), [WEIGHTS]),
    "weights link to nothing": ("llama", dangling_weights, [WEIGHTS]),
    "weights of another architecture": ("llama", taken_from("gpt2", WEIGHTS), ["tensor"]),
    "shard missing": (SHARDED, without("model-00002-*"), ["model-00002-", "missing"]),
    "tensor missing": ("llama", tensor(QUERIES, lambda _: None), ["layers.1.self_attn.q_proj.weight"]),
    "tensor misshapen": ("llama", tensor(QUERIES, lambda t: t[:, :17]), ["q_proj", "17", "24"]),
    "tensor of integers": ("llama", tensor(QUERIES, lambda t: t.astype(np.int8)), ["q_proj", "I8"]),
    "tensor unexplained": ("llama", tensor("model.layers.0.gate.weight", lambda _: np.ones(3, "f4")), ["0.gate"]),
    "untied head missing": ("llama", tensor("lm_head.weight", lambda _: None), ["lm_head"]),
    "weights not numbers": ("llama", tensor("model.norm.weight", lambda t: t * np.nan), ["NaN"]),
    "config missing": ("llama", without("config.json"), ["config.json"]),
    "config cut": ("llama", contents("config.json", lambda b: b[:200]), ["config.json", "JSON"]),
    "more layers than stored": ("llama", setting(num_hidden_layers=3), ["layers.2"]),
    "fewer layers than stored": ("llama", setting(num_hidden_layers=1), ["layers.1"]),
    "fewer encoder layers than stored": ("bert", setting(num_hidden_layers=1), ["layer.1"]),
    "fewer decoder layers than stored": ("t5", setting(num_decoder_layers=1), ["block.1"]),
    "wrong width": ("gpt2", setting(n_embd=36), ["36", "24"]),
    "wrong vocabulary": ("llama", setting(vocab_size=333), ["333", "101"]),
    "wrong KV heads": ("llama", setting(num_key_value_heads=4), ["k_proj"]),
    "more positions than stored": ("gpt2", setting(n_positions=999), ["999", "330"]),
    "biases promised": ("llama", setting(attention_bias=True), ["bias"]),
    "biases denied": (SHARDED, setting(mlp_bias=False), ["bias"]),
    "zero heads": ("llama", setting(num_attention_heads=0), ["num_attention_heads"]),
    "heads do not divide the width": ("bert", setting(num_attention_heads=5), ["heads", "5"]),
    "heads do not form groups": ("llama", setting(num_key_value_heads=3), ["heads", "3"]),
    "size is text": ("llama", setting(hidden_size="wide"), ["hidden_size", "wide"]),
    "unknown architecture": ("llama", setting(model_type="walrus", architectures=["Walrus"]), ["walrus"]),
    "mixture of experts": ("llama", setting(model_type="mixtral"), ["mixtral"]),
    "quantised": ("llama", setting(quantization_config={"quant_method": "gptq", "bits": 4}), ["quantization_config"]),
    "unknown RoPE": ("llama", rope(rope_type="spiral", factor=2.0), ["spiral"]),
    "unknown RoPE, old spelling": ("llama-linear-v4", setting(rope_scaling={"type": "spiral"}), ["spiral"]),
    "RoPE without its factor": ("llama", rope(rope_type="linear"), ["factor"]),
    "unknown activation": ("llama", setting(hidden_act="wobble"), ["hidden_act", "wobble"]),
    "unknown gpt2 activation": ("gpt2", setting(activation_function="wobble"), ["activation_function", "wobble"]),
    "unknown bert activation": ("bert", setting(hidden_act="wobble"), ["hidden_act", "wobble"]),
    "unknown t5 activation": ("t5", setting(feed_forward_proj="wobble", dense_act_fn="wobble"), ["wobble"]),
    "relative positions": ("bert", setting(position_embedding_type="relative_key"), ["relative_key"]),
    "tokenizer missing": ("llama", without("tokenizer.json"), ["tokenizer.json"]),
    "tokenizer cut": ("llama", contents("tokenizer.json", lambda b: b[:500]), ["tokenizer.json"]),
    "chat template cut": ("llama", contents("chat_template.jinja", lambda b: b[:60]), ["template"]),
    "generation config cut": ("llama", contents("generation_config.json", lambda b: b[:30]), ["generation_config"]),
    "contrastive search": ("llama", generation(penalty_alpha=0.6, top_k=4), ["penalty_alpha"]),
    "beam groups": ("llama", generation(num_beams=4, num_beam_groups=2, diversity_penalty=1.0), ["generation_config"]),
    "forced token out of range": ("t5", generation(forced_bos_token_id=5000), ["5000"]),
    "start token out of range": ("t5", generation(decoder_start_token_id=5000), ["5000"]),
    "every token suppressed": ("llama", generation(suppress_tokens=list(range(101))), ["token"]),
    "unknown module": ("bert-cls-dense", unknown_module, ["LSTM"]),
    "module outside the folder": (
        "bert-cls-dense",
        contents("modules.json", lambda b: b.replace(b"1_Pooling", b"../copy/1_Pooling")),
        ["leads out"],
    ),
    "first module missing": (
        "bert-cls-dense",
        contents("modules.json", lambda b: b.replace(b'"path": ""', b'"path": "gone"')),
        ["gone/config.json"],
    ),
    "pooling config missing": ("bert-cls-dense", without("1_Pooling/config.json"), ["1_Pooling"]),
    "unknown pooling": ("bert-current-modules", setting("1_Pooling/config.json", pooling_mode="median"), ["median"]),
    "dense weights missing": ("bert-cls-dense", without("2_Dense/model.safetensors"), ["2_Dense"]),
    "dense misshapen": ("bert-cls-dense", setting("2_Dense/config.json", out_features=77), ["77", "19"]),
    "unknown dense activation": (
        "bert-cls-dense",
        setting("2_Dense/config.json", activation_function="torch.nn.Wobble"),
        ["Wobble"],
    ),
}


def command_for(name):
    return ["embed"] if name.startswith("bert") else ["generate", "--max-tokens", 2]


def assert_refused(done, words, folder):
    assert done.returncode == 1, done.stderr
    assert not done.stdout.strip()
    # The folder's name could hold the very words that are looked for.
    message = done.stderr.decode().replace(str(folder), "")
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize(("name", "damage", "words"), DAMAGE.values(), ids=DAMAGE)
def test_damaged_checkpoint(simak, tmp_path, name, damage, words):
    folder = shutil.copytree(MODELS / name, tmp_path / "copy")
    damage(folder)
    command, *options = command_for(name)
    assert_refused(simak.run(command, folder, "Snow fell.", *options), words, folder)


@pytest.mark.parametrize(
    ("command", "name", "words"),
    [("generate", "bert", ["embed"]), ("score", "bert", ["embed"]), ("score", "t5", ["target"])],
)
def test_task_that_the_model_cannot_do(simak, command, name, words):
    assert_refused(simak.run(command, MODELS / name, "Snow fell."), words, MODELS / name)


def test_folder_that_does_not_exist(simak, tmp_path):
    done = simak.run("generate", tmp_path / "nowhere", "Snow fell.", env={"HF_HUB_OFFLINE": "1"})
    assert_refused(done, ["nowhere"], tmp_path)


@pytest.mark.parametrize(
    ("command", "name", "limit", "specials"),
    [
        ("score", "gpt2", 330, 0),
        ("score", "llama", 512, 1),
        ("embed", "bert", 330, 2),
        ("embed", "bert-cls-dense", 60, 2),
        ("embed", "roberta", 100, 2),  # Its config says 102, but positions start after the padding id.
    ],
)
def test_input_is_taken_whole_or_refused(simak, command, name, limit, specials):
    """These tokenizers give one token for each character."""
    folder, fitting = MODELS / name, ("the code word is otter. " * 30)[: limit - specials - 1] + "!"
    [whole] = simak.json(command, folder, fitting)
    assert whole["usage"]["prompt_tokens"] == limit
    assert_refused(simak.run(command, folder, fitting + "?"), [str(limit + 1), str(limit), "--truncate"], folder)


def test_generation_stops_at_the_end_of_the_context(simak):
    [result] = simak.json("generate", MODELS / "gpt2", "x" * 325, "--min-tokens", 20, "--max-tokens", 20)
    assert (result["finish_reason"], len(result["token_ids"])) == ("context", 5)
    assert_refused(simak.run("generate", MODELS / "gpt2", "x" * 331), ["331", "--truncate"], MODELS)


@pytest.mark.parametrize("name", ["llama", "bert", "t5"])
@pytest.mark.parametrize(
    ("line", "word"),
    [
        (b'{"token_ids": [5, 101]}', "101"),
        (b'{"token_ids": [5, -7]}', "token ids"),
        (b'{"token_ids": []}', "empty"),
        (b'{"text": "ok\xe2\x82"}', "UTF-8"),
    ],
    ids=["id too large", "id negative", "no ids", "cut character"],
)
def test_bad_line_fails_alone(simak, tmp_path, name, line, word):
    inputs = tmp_path / "inputs.jsonl"
    inputs.write_bytes(b'{"text": "one"}\n' + line + b'\n{"text": "three"}\n')
    command, *options = command_for(name)
    done = simak.run(command, MODELS / name, "--input", inputs, "--json", *options)
    assert done.returncode == 1
    first, bad, last = map(json.loads, done.stdout.splitlines())
    assert word in str(bad["error"])
    field = "embedding" if command == "embed" else "token_ids"
    alone = simak.json(command, MODELS / name, "one", "three", *options)
    assert [first[field], last[field]] == [result[field] for result in alone]


def test_a_template_for_pairs_holds_each_text_once(simak, tmp_path):
    folder = shutil.copytree(FIXTURES / "tasks/models/bert-rerank", tmp_path / "copy")
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    setting("tokenizer.json", post_processor={"type": "TemplateProcessing", "single": [first], "pair": [second] * 2})(
        folder
    )
    assert_refused(simak.run("rerank", folder, "--query=When?", "Now."), ["pair"], folder)


def test_nan_fails_only_the_input_that_met_it(simak, tmp_path):
    folder = shutil.copytree(MODELS / "llama", tmp_path / "copy")
    tensor("model.embed_tokens.weight", lambda t: np.where(np.arange(len(t))[:, None] == 50, np.nan, t))(folder)
    lines = "".join(json.dumps({"token_ids": ids}) + "\n" for ids in [[5, 9], [5, 50, 9], [5, 7]])
    done = simak.run("score", folder, "--input=-", "--json", stdin=lines)
    first, bad, last = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, "NaN" in bad["error"]) == (1, True)
    assert [first, last] == simak.json("score", MODELS / "llama", "--input=-", stdin=lines)[::2]


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("command", [["generate", "--max-tokens=2"], ["embed"]], ids=["generate", "embed"])
def test_nan_in_a_long_prompt_spoils_no_prefix_of_another(simak, tmp_path, command, precision):
    folder = shutil.copytree(MODELS / "llama", tmp_path / "copy")
    tensor("model.embed_tokens.weight", lambda t: np.where(np.arange(len(t))[:, None] == 50, np.nan, t))(folder)
    shared = [5] * 32
    prompts = [[*shared, 50, *[9] * 100], [*shared, 7, 7]]
    lines = "".join(json.dumps({"token_ids": ids}) + "\n" for ids in prompts)
    options = [*command[1:], "--input=-", "--json", "--step-tokens=64", f"--precision={precision}"]
    bad, good = map(json.loads, simak.run(command[0], folder, *options, stdin=lines).stdout.splitlines())
    assert "NaN" in bad["error"]
    expected = simak.json(command[0], MODELS / "llama", *options, stdin=lines)[1]
    field = "embedding" if command == ["embed"] else "token_ids"
    assert good.get(field) == expected[field]


def test_a_module_that_is_not_in_a_list_cannot_lead_out_of_the_folder(simak, tmp_path):
    folder = shutil.copytree(MODELS / "llama", tmp_path / "copy")
    (tmp_path / "config.json").write_text("not JSON, so reading it would be an error")
    (folder / "modules.json").write_text(json.dumps({"type": "models.LogitScore", "path": ".."}))
    assert simak.json("score", folder, "tea") == simak.json("score", MODELS / "llama", "tea")


@pytest.mark.parametrize("name", ["llama", "bert", "t5"])
def test_argument_that_is_not_utf8(simak, name):
    command, *options = command_for(name)
    assert_refused(simak.run(command, MODELS / name, b"ok\xe2\x82", *options), ["UTF-8"], MODELS)
