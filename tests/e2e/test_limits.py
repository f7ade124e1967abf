"""Files and requests that would take time or memory without bound. docs/limits.md has the limits."""

import json
import os
import resource
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save_file
from served import BERT, FIXTURES, LLAMA, T5, TASKS, llama_with, serve, user
from test_bad_checkpoints import assert_refused, contents, setting
from test_server_structured import TEMPLATES

MANY = {f"key{number:06}": 0 for number in range(300_000)}  # Quadratic work on these takes minutes.
DOUBLE = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}


def capped():
    """Far more than any of these needs, and far less than it would take with no limit."""
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


def run(simak, *args):
    command = [simak.path, *map(str, args), "--threads=1"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, preexec_fn=capped)


def sparse(file):
    return lambda folder: os.truncate(folder / file, 1 << 36)


def tokenizer(**values):
    return setting("tokenizer.json", **values)


def template(source):
    return contents("chat_template.jinja", lambda _: source.encode())


def repeated_module(data):
    modules = json.loads(data)
    return json.dumps(modules[:2] + modules[-1:] * 100).encode()


def framing(count):
    items = [{"SpecialToken": {"id": "s", "type_id": 0}}] * count + [{"Sequence": {"id": "A", "type_id": 0}}]
    return {"type": "TemplateProcessing", "single": items, "special_tokens": {"s": {"ids": [0] * count}}}


def long_words(folder):
    tokenizer(model={"type": "BPE", "vocab": {f"{number:04096}": number for number in range(8193)}, "merges": []})(
        folder
    )


def shards(folder):
    (folder / "model.safetensors").rename(folder / "a.safetensors")
    names = {str(number): "./" * number + "a.safetensors" for number in range(1001)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))


GREEDY = "(*NO_JIT)(?:" + "()" * 2000 + "a)+"  # Each repeat keeps a copy of all the groups.
EVERY_TOKEN = {**DOUBLE, "pattern": {"String": " "}, "content": "  "}
SPACED = {"type": "WordPiece", "cleanup": False}
PAST_A_LIMIT = {
    "huge config": (sparse("config.json"), ["config.json", "268435456"]),
    "huge tokenizer": (sparse("tokenizer.json"), ["tokenizer.json", "268435456"]),
    "huge template": (sparse("chat_template.jinja"), ["chat_template.jinja", "268435456"]),
    "deep config": (contents("config.json", lambda _: b"[" * 1_000_000), ["config.json", "128 deep"]),
    "many values": (setting(list=[0] * 1_000_000), ["config.json", "1000000 values"]),
    "many layers": (setting(num_hidden_layers=1 << 24), ["layers.2"]),
    "wide model": (setting(hidden_size=1 << 24, head_dim=8), ["16777216"]),
    "doubling normalizer": (tokenizer(normalizer={"type": "Sequence", "normalizers": [DOUBLE] * 60}), ["32 times"]),
    "long replacement": (tokenizer(normalizer={**DOUBLE, "content": "b" * 1_000_000}), ["32 times"]),
    "doubling spelling": (tokenizer(pre_tokenizer={"type": "Sequence", "pretokenizers": [BYTES] * 60}), ["32 times"]),
    "doubling decoder": (tokenizer(decoder={"type": "Sequence", "decoders": [SPACED, *[EVERY_TOKEN] * 60]}), ["32 t"]),
    "many steps": (tokenizer(normalizer={"type": "Sequence", "normalizers": [{"type": "NFC"}] * 999}), ["256 steps"]),
    "many framing tokens": (tokenizer(post_processor=framing(30_000)), ["256 steps"]),
    "long token": (tokenizer(added_tokens=[{"id": 100, "content": "a" * 4097}]), ["4097", "4096"]),
    "exponential pattern": (tokenizer(normalizer={**DOUBLE, "pattern": {"Regex": r"(a|a?)+\d"}}), ["pattern"]),
    "hungry pattern": (tokenizer(normalizer={**DOUBLE, "pattern": {"Regex": GREEDY}}), ["pattern", "heap limit"]),
    "long vocabulary": (long_words, ["33554432 bytes"]),
    "many shards": (shards, ["1001 shards", "1000"]),
    "endless template": (template("{% for _ in range(99999) %}" * 3 + "{% endfor %}" * 3), ["steps"]),
    "growing template": (template("{{ 'a' * 99999999999 }}"), ["memory"]),
}


@pytest.mark.parametrize(("damage", "words"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(simak, tmp_path, damage, words):
    folder = shutil.copytree(LLAMA, tmp_path / "copy")
    damage(folder)
    done = run(
        simak, "generate", folder, "a" * 60 + "é 1", "--min-tokens=4", "--max-tokens=4", "--output", folder / "o"
    )
    assert_refused(done, words, folder)


@pytest.mark.parametrize(
    "damage",
    [contents("modules.json", repeated_module), setting("1_Pooling/config.json", pooling_mode=["mean"] * 65)],
    ids=["modules", "poolings"],
)
def test_a_sentence_model_has_few_modules(simak, tmp_path, damage):
    folder = shutil.copytree(FIXTURES / "models/bert-cls-dense", tmp_path / "copy")
    damage(folder)
    assert_refused(run(simak, "embed", folder, "tea"), ["64 entries"], folder)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"spiece.model": b"\x0a\0" * ((1 << 22) + 1)}, ["4194304 pieces"]),
        ({"tokenizer_config.json": b'{"extra_ids": 4000000}'}, ["extra_ids", "65536"]),
    ],
    ids=["pieces", "extra ids"],
)
def test_a_sentencepiece_model_has_limits(simak, tmp_path, files, words):
    folder = shutil.copytree(T5, tmp_path / "copy", ignore=shutil.ignore_patterns("tokenizer*"))
    shutil.copy(TASKS / "mbart/sentencepiece.bpe.model", folder / "spiece.model")
    for name, data in files.items():
        (folder / name).write_bytes(data)
    assert_refused(run(simak, "generate", folder, "a"), words, folder)


def test_templates_that_are_never_rendered_are_not_read(simak, tmp_path):
    folder = shutil.copytree(LLAMA, tmp_path / "copy")
    (folder / "chat_template.jinja").write_text("a")
    (folder / "additional_chat_templates").mkdir()
    for number in range(40):  # Parsed, each takes 60 MB.
        (folder / f"additional_chat_templates/{number}.jinja").write_text("{{[" + "1," * 500_000 + "]}}")
    assert run(simak, "generate", folder, "a", "--max-tokens=1").returncode == 0


def wide_sinusoids(folder):
    """A token table of one row, in a file of 4 MB, would imply 256 GB of positions."""
    setting(d_model=1 << 20, vocab_size=1, decoder_vocab_size=1, max_position_embeddings=1 << 16)(folder)
    save_file({"model.shared.weight": np.ones((1, 1 << 20), "f4")}, folder / "model.safetensors")


def many_biases(folder):
    heads, buckets = 1 << 16, 4
    setting(num_heads=heads, relative_attention_num_buckets=buckets, relative_attention_max_distance=1 << 16)(folder)
    name = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
    config = json.loads((folder / "config.json").read_text())
    shapes = {name: (buckets, heads), "shared.weight": (config["vocab_size"], config["d_model"])}
    save_file({key: np.ones(shape, "f4") for key, shape in shapes.items()}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("name", "damage", "limit"), [("marian", wide_sinusoids, "67108864"), ("t5", many_biases, "4194304")]
)
def test_tables_that_are_computed_have_a_limit(simak, tmp_path, name, damage, limit):
    folder = shutil.copytree(FIXTURES / "models" / name, tmp_path / "copy")
    damage(folder)
    assert_refused(run(simak, "generate", folder, "a"), [limit], folder)


def test_large_objects_are_read_in_linear_time(simak, tmp_path):
    folder = shutil.copytree(BERT, tmp_path / "copy")
    for file in ["config.json", "tokenizer_config.json"]:
        (folder / file).write_text(json.dumps(MANY | json.loads((folder / file).read_text())))
    done = run(simak, "embed", folder, "tea")
    assert (done.returncode, done.stdout) == (0, run(simak, "embed", BERT, "tea").stdout)


def test_tensors_cannot_all_share_one_storage(simak, tmp_path):
    def text(value):
        return b"X" + len(value).to_bytes(4, "little") + value.encode()

    # The pickle that torch.save writes for a vector of 65,536 floats in storage 0.
    size, storage = b"J\0\0\1\0", text("storage") + b"ctorch\nFloatStorage\n" + text("0") + text("cpu")
    vector = b"ctorch._utils\n_rebuild_tensor_v2\n((" + storage + size + b"tQK\0" + size + b"\x85K\1\x85\x89}tR"
    folder = shutil.copytree(LLAMA, tmp_path / "copy", ignore=shutil.ignore_patterns("*.safetensors"))
    for count, words in [(4, ["missing"]), (99, ["8 times"])]:
        with zipfile.ZipFile(folder / "pytorch_model.bin", "w") as archive:
            archive.writestr("a/data.pkl", b"\x80\2}(" + b"".join(text(str(i)) + vector for i in range(count)) + b"u.")
            archive.writestr("a/data/0", bytes(4 << 16))
        assert_refused(run(simak, "generate", folder, "a"), words, folder)


def test_no_library_is_loaded_from_the_current_folder(simak, tmp_path, monkeypatch):
    (tmp_path / "libm.so.6").write_text("not a library, so loading it would be an error")
    monkeypatch.chdir(tmp_path)
    assert simak.run("--version", env={"LD_LIBRARY_PATH": None}).returncode == 0


@pytest.mark.parametrize(
    ("start", "words"),
    [(b"N" * 2_000_001, ["2000000 instructions"]), (b"X\0\0\0\x40", ["100000000 bytes"])],
    ids=["instructions", "bytes"],
)
def test_a_pickle_has_limits(simak, tmp_path, start, words):
    folder = shutil.copytree(LLAMA, tmp_path / "copy", ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "pytorch_model.bin").write_bytes(b"\x80\2" + start)
    sparse("pytorch_model.bin")(folder)
    assert_refused(run(simak, "generate", folder, "a"), words, folder)


def test_texts_and_searches_have_limits(simak, tmp_path):
    (tmp_path / "long.txt").write_bytes(b"a" * ((64 << 20) + 1))
    for args, word in [
        ([LLAMA, "--raw", "--input", tmp_path / "long.txt"], "67108864"),
        ([FIXTURES / "recurrent/lstm-bahdanau", "a" * 32769], "32768"),
        ([T5, "a", "--beams=1025"], "1024"),
    ]:
        done = run(simak, "generate", *args)
        assert (done.returncode in {1, 2}, word in done.stderr.decode()) == (True, True), done.stderr


def test_an_input_without_an_end_is_refused(simak):
    assert_refused(run(simak, "embed", BERT, "--input=/dev/zero"), ["134217728 bytes"], BERT)


def test_windows_do_not_multiply_a_text(simak):
    done = run(simak, "answer", TASKS / "bert-answer", "a" * 5000, "--question=?", "--window=40", "--overlap=35")
    assert_refused(done, ["16 times", "overlap"], TASKS)


def test_a_message_cannot_command_the_terminal(simak, tmp_path):
    folder = shutil.copytree(LLAMA, tmp_path / "copy")
    setting(model_type="\x1b[2J\x9bé\r")(folder)
    assert_refused(run(simak, "generate", folder, "a"), [r"'\x1b[2J\x9bé\x0d'"], folder)


def test_requests_cannot_multiply_their_work(simak, tmp_path):
    caller = llama_with(tmp_path / "caller", template=TEMPLATES["hermes"].replace("tool | tojson", "''"))
    with serve(simak, "--threads=1", caller=caller, nli=TASKS / "bart-classify") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (20,) * 2)
        tools = [{"type": "function", "function": {"name": "f", "parameters": MANY}}]
        chat = {"model": "caller", "messages": user("a"), "tools": tools, "max_tokens": 1}
        assert server.json("/v1/chat/completions", chat)["choices"]
        assert "schema" in server.error("/v1/chat/completions", {**chat, "tool_choice": "required"})["message"]
        assert "2048 members" in server.error("/v1/classify", dict.fromkeys(MANY))["message"]
        labelled = {"text": "a" * 1_000_000, "labels": ["b"] * 2000, "truncate": True}
        assert server.error("/v1/classify", labelled)["param"] == "labels"
