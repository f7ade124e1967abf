"""int8 and int4: their accuracy, their cache, and `score --against`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from agreement import FIXTURES, Agreement, having, sections
from divergence import least_cosine, mean_kl
from safetensors.numpy import load_file, save_file

REAL, TINY = FIXTURES / "real", FIXTURES / "models"
TEXT = "the quick brown fox"


class TestRealModels:
    @pytest.fixture
    def model(self, simak, real_model, name, tmp_path):
        return Agreement(simak, real_model(sections(REAL / name)["model"]), REAL / name, tmp_path, None)

    @pytest.mark.parametrize("name", having("llama.cpp", REAL))
    @pytest.mark.parametrize(("precision", "peer", "allowance"), [("int8", "Q8_0", 2), ("int4", "Q4_K_M", 1)])
    def test_decoders_beside_llama_cpp(self, model, precision, peer, allowance):
        divergence = mean_kl(model.arrays["distributions"], model.score("--precision", precision, top=8)[1])
        assert divergence <= allowance * model.sections["llama.cpp"][peer]

    @pytest.mark.parametrize("name", ["google-t5--t5-small", "google--flan-t5-small"])
    def test_encoder_decoders(self, model):
        assert mean_kl(model.arrays["distributions"], model.score("--precision", "int8", top=8)[1]) <= 0.01

    @pytest.mark.parametrize("name", having("embeddings", REAL))
    def test_embeddings(self, model):
        assert least_cosine(model.arrays["embeddings"], model.embed("int8")) >= 0.999
        # The last three are one word 200 times or more, whose errors all agree: docs/quantization.md gives that limit.
        assert least_cosine(model.arrays["embeddings"][:-3], model.embed("int4")[:-3]) >= 0.99

    @pytest.mark.parametrize("name", [path.name for path in sorted(REAL.iterdir())])
    def test_int4_takes_at_most_five_and_a_half_bits(self, simak, model):
        [found] = simak.json("inspect", model.model, "--precision", "int4")
        assert 8 * found["weight_bytes"] <= 5.5 * (found["parameters"] - found["parts"].get("unused", 0))


@pytest.mark.parametrize("name", having("scores", TINY))
def test_every_architecture_runs_in_int8_with_an_int8_cache(simak, name, tmp_path):
    """Tiny random models amplify rounding, so the bound is loose. A weight out of place gives about 1."""
    model = Agreement(simak, TINY / name, TINY / name, tmp_path, None)
    logprobs = model.score("--precision", "int8", "--kv-precision", "int8")[1]
    assert mean_kl(model.arrays["distributions"], logprobs) < 0.05


def test_keys_with_a_large_bias_keep_sixteen_bits(simak, tmp_path):
    path = shutil.copytree(TINY / "qwen2", tmp_path / "biased") / "model.safetensors"
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    for name, tensor in json.loads(data[8:start]).items():
        if name.endswith("k_proj.bias"):
            assert tensor["dtype"] == "BF16"
            at = start + tensor["data_offsets"][0]
            data[at : at + 2] = np.float32(300).tobytes()[2:]
    path.write_bytes(data)
    for model, same in ((TINY / "qwen2", False), (path.parent, True)):
        plain, small = (simak.json("score", model, TEXT, "--kv-precision", kind) for kind in ("auto", "int8"))
        assert (plain == small) == same


class TestAgainst:
    @pytest.mark.parametrize("name", ["llama", "t5"])
    def test_is_what_the_two_distributions_give(self, simak, name, tmp_path):
        model = Agreement(simak, TINY / name, TINY / name, tmp_path, None)
        lines, size = model.sections["scores"]["inputs"], model.arrays["distributions"].shape[1]
        found = model.run("score", lines, "--precision", "int4", "--against", "f32")
        runs = [model.run("score", lines, "--precision", kind, "--top-logprobs", size) for kind in ("f32", "int4")]
        for result, *both in zip(found, *runs, strict=True):
            p, q = (np.array([[score for _, score in sorted(row)] for row in run["top_logprobs"]]) for run in both)
            assert result["kl"] == pytest.approx(mean_kl(p, q), rel=1e-3)
            assert result["top1_agreement"] == pytest.approx(np.mean(p.argmax(1) == q.argmax(1)))
            assert result["perplexity"] == pytest.approx(both[1]["perplexity"], rel=1e-4)
            change = both[1]["perplexity"] / both[0]["perplexity"] - 1
            assert result["perplexity_change"] == pytest.approx(change, abs=1e-4)

    def test_a_long_text_goes_in_stretches(self, simak, real_model):
        model, text = real_model("openai-community/gpt2"), " ".join(map(str, range(400)))
        [whole] = simak.json("score", model, text, "--precision", "int8")
        [found] = simak.json("score", model, text, "--precision", "int8", "--against", "bf16")
        assert found["positions"] == len(whole["logprobs"]) > (16 << 20) // 50257
        assert found["perplexity"] == pytest.approx(whole["perplexity"], rel=1e-4)

    def test_several_inputs_get_a_total(self, simak):
        done = simak.run("score", TINY / "llama", TEXT, TEXT, "--precision", "int8", "--against", "f32")
        first, second = done.stdout.decode().splitlines()
        assert first == second
        assert f" tokens: {first}" in done.stderr.decode()


class TestCache:
    @pytest.fixture(autouse=True)
    def own_folders(self, simak, tmp_path, monkeypatch):
        self.simak, self.cache = simak, tmp_path / "cache"
        self.model = shutil.copytree(TINY / "llama", tmp_path / "llama")
        monkeypatch.setenv("SIMAK_CACHE", str(self.cache))

    def score(self, *options, precision="int4", **env):
        return self.simak.json("score", self.model, TEXT, "--precision", precision, *options, env=env)

    def entries(self):
        return {path: path.stat().st_ino for path in self.cache.glob("*")}

    def test_a_second_start_maps_the_entry(self):
        fresh = self.score("--no-weight-cache")
        assert not self.cache.exists()
        assert self.score() == fresh
        [(entry, _)] = before = self.entries().items()
        with entry.open("rb"):  # Or a new file could get the same inode.
            assert self.score() == fresh
            assert self.entries().items() == before
        assert self.cache.stat().st_mode & 0o077 == 0

    def test_each_precision_and_instruction_set_has_its_own(self):
        self.score(precision="bf16")
        self.score(precision="int8")
        self.score()
        assert self.score(SIMAK_ISA="generic") == self.score("--no-weight-cache", SIMAK_ISA="generic")
        listed = self.simak.json("cache")
        assert [entry["precision"] for entry in listed] == ["int4", "int4", "int8"]
        assert {entry["model"] for entry in listed} == {str(self.model.resolve())}

    def test_sixteen_bit_weights_are_kept_unless_they_are_few_or_too_many(self):
        path, config = self.model / "model.safetensors", self.model / "config.json"
        tensors, inner = load_file(path), 80_000
        for name, weight in tensors.items():
            if "mlp" in name:
                shape = (len(weight), inner) if "down_proj" in name else (inner, weight.shape[1])
                tensors[name] = np.resize(weight, shape) / 8
        save_file(tensors, path)
        config.write_text(json.dumps(json.loads(config.read_text()) | {"intermediate_size": inner}))

        fresh = self.score(precision="bf16", SIMAK_CACHE_GB=0.05)
        self.score(precision="f32", SIMAK_CACHE_GB=1)
        assert not self.entries()
        assert self.score(precision="bf16", SIMAK_CACHE_GB=1) == fresh
        [(entry, _)] = before = self.entries().items()
        whole = entry.read_bytes()
        with entry.open("rb"):
            assert self.score(precision="bf16", SIMAK_CACHE_GB=1) == fresh
            assert self.entries().items() == before
        at = 3_000_000  # Past the first piece of a weight.
        entry.write_bytes(whole[:at] + bytes([whole[at] ^ 64]) + whole[at + 1 :])
        assert self.score(precision="bf16", SIMAK_CACHE_GB=1) == fresh
        assert entry.read_bytes() == whole

    @pytest.mark.parametrize("factor", [1, -1])
    def test_a_stored_copy_of_a_tied_table_is_judged_alike_from_the_cache(self, factor):
        path, config = self.model / "model.safetensors", self.model / "config.json"
        tensors = load_file(path)
        save_file(tensors | {"lm_head.weight": factor * tensors["model.embed_tokens.weight"]}, path)
        untied = self.score("--no-weight-cache", precision="int8")
        config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": True}))
        assert self.score(precision="int8") == self.score(precision="int8") == untied

    def test_changed_weights_are_noticed_even_with_their_old_date(self):
        old, path = self.score(), self.model / "model.safetensors"
        before, tensors = path.stat(), load_file(path)
        data = path.read_bytes()
        weight = tensors["model.layers.0.mlp.down_proj.weight"]
        path.write_bytes(data.replace(weight.tobytes(), (-weight).tobytes()))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert self.score() == self.score("--no-weight-cache") != old
        assert len(self.entries()) == 1

    def test_a_damaged_entry_is_rebuilt(self):
        fresh = self.score()
        [entry] = self.entries()
        whole = entry.read_bytes()
        flipped = [whole[:at] + bytes([whole[at] ^ 64]) + whole[at + 1 :] for at in (0, 8, 15, 16, 39, 40, 9000, -2000)]
        for damaged in (b"", whole[:9], whole[:-64], whole + bytes(64), *flipped):
            entry.write_bytes(damaged)
            assert self.score() == fresh
            assert entry.read_bytes() == whole

    def test_the_entry_used_longest_ago_makes_room(self):
        self.score(precision="int8")
        self.score()
        self.score(precision="int8")
        sizes = [path.stat().st_size for path in self.entries()]
        self.score(SIMAK_ISA="generic", SIMAK_CACHE_GB=(sum(sizes) + min(sizes) / 2) / 1e9)
        assert [entry["precision"] for entry in self.simak.json("cache")] == ["int4", "int8"]

    def test_starts_at_once_leave_one_whole_entry(self):
        command = [self.simak.path, "score", self.model, TEXT, "--precision", "int4", "--json"]
        starts = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
        assert [json.loads(start.communicate()[0]) for start in starts] == self.score() * 4
        assert len(self.entries()) == 1

    def test_a_cache_that_cannot_be_written_is_no_error(self):
        fresh = self.score(SIMAK_CACHE_GB=0)
        assert not self.cache.exists()
        self.cache.write_text("a file")
        assert self.score() == fresh

    def test_clear_removes_entries_and_nothing_else(self):
        self.score()
        (self.cache / "notes.txt").write_text("mine")
        assert len(self.simak.json("cache", "--clear")) == 1
        assert [path.name for path in self.entries()] == ["notes.txt"]


@pytest.mark.parametrize(("times_memory", "advice"), [(1.1, "--precision int"), (8, "no precision")])
def test_a_model_too_big_for_memory_is_refused_before_it_is_read(simak, tmp_path, times_memory, advice):
    """Its weights are a sparse file in a subfolder, and most of them are its token table."""
    model = shutil.copytree(TINY / "llama", tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    free = 1024 * int(fields["MemAvailable"].split()[0])
    width, rows = 1 << 16, int(times_memory * free / 2) >> 16
    header, at = {}, 0
    for name, tensor in load_file(model / "model.safetensors").items():
        shape = list(tensor.shape)
        shape[0 if tensor.ndim == 1 or "o_proj" in name or "down_proj" in name else 1] = width
        if "embed_tokens" in name:
            shape[0] = rows
        if "lm_head" not in name:
            header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [at, at := at + 2 * int(np.prod(shape))]}
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    config |= {"hidden_size": width, "vocab_size": rows, "head_dim": head_size, "tie_word_embeddings": True}
    (model / "config.json").write_text(json.dumps(config))
    text = json.dumps(header).encode()
    (model / "model.safetensors").unlink()
    (model / "shards").mkdir()
    index = {"weight_map": dict.fromkeys(header, "shards/all.safetensors")}
    (model / "model.safetensors.index.json").write_text(json.dumps(index))
    with (model / "shards/all.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + at)
    done = simak.run("score", model, TEXT)
    assert done.returncode == 1
    assert "GB of memory is free" in done.stderr.decode()
    assert advice in done.stderr.decode()
