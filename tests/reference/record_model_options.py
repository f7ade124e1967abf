"""Writes tests/fixtures/model_options: the tiny checkpoints' answers under other configs, and with PEFT adapters.

Needs torch, transformers and peft.
"""

import json
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import peft
import torch
import transformers
from oracle import Json, Line, Oracle
from record_tiny import MODELS, random_ids
from recording import rounded

FIXTURES = MODELS.parent / "model_options"
SHORT = {"max_position_embeddings": 32}


@dataclass
class Case:
    model: str
    command: str = "score"
    #: Laid over config.json, for simak and for transformers.
    config: Json = field(default_factory=dict)
    #: simak's options, and what stands for them in the config that transformers reads.
    options: list[str] = field(default_factory=list)
    meaning: Json = field(default_factory=dict)
    lora: Json | None = None
    model_class: str | None = None


def scaled(model: str, kind: str, config: Json | None = None) -> Case:
    meaning = {"rope_scaling": {"rope_type": kind, "factor": 2.5}}
    command = "embed" if "bert" in model else "score"
    return Case(model, command, SHORT | (config or {}), ["--rope-scaling", f"{kind}:2.5"], meaning)


def adapted(model: str, *modules: str) -> Case:
    return Case(model, lora={"target_modules": list(modules)})


ALTERNATING = {"layer_types": ["full_attention", "sliding_attention"]}
CASES = {
    "context": Case("qwen2", config=SHORT, options=["--context", "80"]),
    **{kind: scaled("qwen2", kind) for kind in ("linear", "dynamic", "yarn")},
    "yarn-global-layers": scaled("gemma3_text-v4", "yarn", {"rope_scaling": None}),
    "linear-encoder": scaled("modernbert-v4", "linear"),
    "mistral-layer-types": Case("mistral", config=ALTERNATING, model_class="MinistralForCausalLM"),
    "qwen3-layer-types": Case("qwen3", config=ALTERNATING | {"use_sliding_window": True, "sliding_window": 11}),
    "smollm3-window": Case(
        "smollm3",
        config={"no_rope_layers": None, "no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 11},
    ),
    "gemma3-bidirectional": Case("gemma3_text-v4", "embed", {"use_bidirectional_attention": True}),
    "gpt_bigcode-unscaled": Case("gpt_bigcode", config={"scale_attn_weights": False}),
    "lora-tied-embeddings": adapted("qwen3", "q_proj", "down_proj", "embed_tokens"),
    "lora-tied-head": adapted("llama-linear-v4", "v_proj", "lm_head"),
    "lora-conv1d": adapted("gpt2", "c_attn", "c_proj"),
    "lora-interleaved": adapted("gpt_bigcode-mha", "c_attn"),
    "lora-encoder-decoder": adapted("bart", "q_proj", "v_proj"),
    "lora-unused-pooler": Case("bert", "embed", lora={"target_modules": ["dense"]}),
    "lora-new-classifier": Case(
        "roberta",
        "classify",
        lora={"target_modules": ["query"], "task_type": "SEQ_CLS"},
        model_class="RobertaForSequenceClassification",
    ),
}


def add_adapter(oracle: Oracle, settings: Json, folder: Path) -> None:
    """The adapter stays unmerged, as it was trained."""
    oracle.model = peft.get_peft_model(oracle.model, peft.LoraConfig(r=2, lora_alpha=3, **settings)).eval()
    for parameter in oracle.model.parameters():
        if parameter.requires_grad:
            parameter.normal_(std=0.2)
    oracle.model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink()
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"base_model_name_or_path": None}) + "\n")


def record(name: str, case: Case, scratch: Path) -> Json:
    torch.manual_seed(0)
    folder = shutil.copytree(MODELS / case.model, scratch / name)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | case.config | case.meaning))
    if case.command == "classify":  # Saves the class's new head, at random, for the adapter to replace.
        getattr(transformers, str(case.model_class)).from_pretrained(folder).save_pretrained(folder)
    oracle = Oracle(folder, model_class=case.model_class)
    if case.lora:
        add_adapter(oracle, case.lora, FIXTURES / name)

    line: Line = {"token_ids": random_ids(80)}
    if oracle.has_encoder:
        line["target_ids"] = random_ids(20)
    if case.command == "score":
        ids, logprobs = oracle.score(line)
        values = logprobs[range(len(logprobs)), ids[1:]]
    elif case.command == "embed":
        model = oracle.model.get_base_model() if case.lora else oracle.model
        values = model.base_model(torch.tensor([oracle.ids(line)])).last_hidden_state[0].mean(0).numpy()
    else:
        line = {"text": "Snow fell."}
        values = oracle.model(input_ids=torch.tensor([oracle.ids(line)])).logits[0].softmax(-1).numpy()
    kept = {"model": case.model, "command": case.command, "config": case.config, "options": case.options}
    return kept | {"input": line, "values": rounded(values)}


if __name__ == "__main__":
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        cases = {name: record(name, case, Path(scratch)) for name, case in CASES.items()}
    (FIXTURES / "reference.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")
