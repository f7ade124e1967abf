"""--context, --rope-scaling, --adapter and rarer config keys against transformers and PEFT, and what is refused."""

import json
import re
import shutil
import struct

import numpy as np
import pytest
from agreement import FIXTURES, Agreement

MODELS = FIXTURES / "models"
OPTIONS = FIXTURES / "model_options"
CASES = json.loads((OPTIONS / "reference.json").read_text())
TOLERANCE = 1e-4


@pytest.fixture
def copy_of(tmp_path):
    def copy(name, config=None):
        folder = shutil.copytree(MODELS / name, tmp_path / name)
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | (config or {})))
        return folder

    return copy


def run(simak, command, model, line, *options):
    return simak.run(command, model, "--input", "-", "--json", "--precision", "f32", *options, stdin=json.dumps(line))


def values_of(done):
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    if "labels" in result:
        return [label["score"] for label in sorted(result["labels"], key=lambda label: label["label"])]
    return result.get("logprobs") or result["embedding"]


@pytest.mark.parametrize("name", CASES)
def test_agrees(simak, copy_of, name):
    case = CASES[name]
    model = copy_of(case["model"], case["config"])
    adapter = ["--adapter", OPTIONS / name] if (OPTIONS / name).exists() else []
    found = values_of(run(simak, case["command"], model, case["input"], *case["options"], *adapter))
    np.testing.assert_allclose(found, case["values"], rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("name", "options", "context"),
    [
        ("roberta", [], 100),
        ("mpnet", [], 180),
        ("bart", [], 100),
        ("m2m_100", [], 100),
        ("marian", [], 100),
        ("qwen2", ["--rope-scaling", "linear:1.5"], 600),
        ("qwen2", ["--rope-scaling", "yarn:4", "--context", 450], 450),
        *((name, ["--context", 20], 20) for name in ("llama", "gpt2", "roberta", "t5", "bart")),
    ],
)
def test_the_context_is_what_fits(simak, name, options, context):
    def read(length):
        command = "embed" if name in ("roberta", "mpnet") else "score"
        target = {"target_ids": [7, 8]} if name in ("bart", "m2m_100", "marian", "t5") else {}
        return run(simak, command, MODELS / name, {"token_ids": [9] * length, **target}, *options)

    assert values_of(read(context))
    refused = read(context + 1)
    assert refused.returncode == 1
    assert {str(context), str(context + 1)} <= set(re.findall(r"\d+", json.loads(refused.stdout)["error"]))


# The checkpoint, the changes to its config, the options, and the words that the message must hold.
REFUSED = {
    "context past learned positions": ("gpt2", {}, ["--context", 331], ["331", "330 positions"]),
    "context past RoBERTa's offset": ("roberta", {}, ["--context", 101], ["101", "100 positions"]),
    "scaling learned positions": ("bert", {}, ["--rope-scaling", "linear:2"], ["rope_scaling", "bert", "table"]),
    "scaling relative positions": ("t5", {}, ["--rope-scaling", "yarn:2"], ["rope_scaling", "relative"]),
    "scaling twice": ("llama-llama3", {}, ["--rope-scaling", "yarn:2"], ["'llama3'", "already"]),
    "unknown scaling": ("llama", {}, ["--rope-scaling", "cubic:2"], ["cubic", "linear"]),
    "shrinking": ("llama", {}, ["--rope-scaling", "linear:0.5"], ["0.5"]),
    "another model's adapter": ("gpt2", {}, ["--adapter", OPTIONS / "lora-tied-head"], ["adapter", "another"]),
    "unknown layer type": ("qwen3", {"layer_types": ["linear_attention"] * 2}, [], ["linear_attention", "layer_types"]),
    "too few layer types": ("qwen3", {"layer_types": ["full_attention"]}, [], ["layer_types", "each layer"]),
    "sliding with no window": ("qwen3", {"layer_types": ["sliding_attention"] * 2}, [], ["sliding_window"]),
    "too few RoPE flags": ("smollm3", {"no_rope_layers": [1]}, [], ["no_rope_layers"]),
    "RoPE by layer type": ("llama", {"rope_parameters": {"full_attention": {}}}, [], ["rope_parameters", "layer type"]),
    "one RoPE for two": ("gemma3_text", {"rope_parameters": {"rope_theta": 9}}, [], ["rope_parameters", "layer type"]),
    "decoder that is not causal": ("qwen2", {"is_causal": False}, [], ["is_causal"]),
    "bidirectional Gemma 2": ("gemma2", {"use_bidirectional_attention": True}, [], ["use_bidirectional_attention"]),
    "cap of zero": ("gemma2", {"final_logit_softcapping": 0}, [], ["final_logit_softcapping"]),
    "cross-attention in GPT": ("gpt_bigcode", {"add_cross_attention": True}, [], ["add_cross_attention"]),
    "rotary RoBERTa": ("xlm-roberta", {"position_embedding_type": "rotary"}, [], ["rotary", "position_embedding_type"]),
    "causal RoBERTa": ("roberta", {"is_decoder": True}, [], ["is_decoder"]),
    "padding past the positions": ("roberta", {"pad_token_id": 101}, [], ["pad_token_id"]),
    "MPNet's buckets": ("mpnet", {"relative_attention_num_buckets": 16}, [], ["relative_attention_num_buckets"]),
    "window of one": ("modernbert", {"local_attention": 1}, [], ["local_attention"]),
    "BART's decoder alone": ("bart", {"architectures": ["BartForCausalLM"]}, [], ["ForCausalLM"]),
    "mixture of experts": ("mistral", {"model_type": "mixtral"}, [], ["mixtral", "not supported"]),
    "missing classifier": ("roberta", {"architectures": ["RobertaForTokenClassification"]}, [], ["classifier.weight"]),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(simak, copy_of, case):
    name, config, options, words = REFUSED[case]
    done = simak.run("embed", copy_of(name, config), "a", *options)
    assert done.returncode in (1, 2)
    assert not done.stdout
    for word in words:
        assert word in done.stderr.decode()


def rewrite(folder, rename=lambda name: name, extra=()):
    """Renames the stored tensors, and adds one of a single value for each `extra` name."""
    path = folder / "model.safetensors"
    stored = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", stored)[0]
    header, data = {rename(name): entry for name, entry in json.loads(stored[8:end]).items()}, stored[end:]
    for name in extra:
        header[name] = {"dtype": "F32", "shape": [1], "data_offsets": [len(data), len(data) + 4]}
        data += struct.pack("<f", 2)
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def renamed(old, new):
    return {"rename": lambda name: name.replace(old, new)}


# Ways in which published checkpoints differ from what save_pretrained writes today.
LAYOUTS = {
    "fairseq's versions": ("bart", {"extra": ["model.encoder.version", "model.decoder.version"]}),
    "no base prefix": ("mbart", renamed("model.", "")),
    "only the decoder's table": ("marian", renamed("model.shared", "model.decoder.embed_tokens")),
    "only the head's table": ("m2m_100", renamed("model.shared", "lm_head")),
    "stored sinusoids": ("m2m_100", {"extra": ["model.encoder.embed_positions.weights"]}),
    "Gemma 3 by its module names": ("gemma3", renamed("language_model.model.", "model.language_model.")),
}


@pytest.mark.parametrize("case", LAYOUTS)
def test_published_layouts(simak, copy_of, tmp_path, case):
    name, change = LAYOUTS[case]
    rewrite(folder := copy_of(name), **change)
    Agreement(simak, folder, MODELS / name, tmp_path, TOLERANCE).check_scores_f32()


def test_an_embedder_may_name_a_class_whose_head_it_lacks(simak, copy_of):
    """As Qwen3-Embedding-8B does."""
    rewrite(folder := copy_of("qwen3", {"tie_word_embeddings": False}), **renamed("model.", ""))
    line = {"text": "Snow fell."}
    assert values_of(run(simak, "embed", folder, line)) == values_of(run(simak, "embed", MODELS / "qwen3", line))
    assert "embed" in simak.run("generate", folder, "a").stderr.decode()
