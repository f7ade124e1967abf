"""Writes tests/fixtures/checkpoint_files: what torch.save and PEFT write, beside the values that they read back.

Needs torch, transformers and peft.
"""

import json
import shutil
import tempfile
from collections import OrderedDict
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import save_file

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "checkpoint_files"


def save_floats(tensors, path):
    floats = {name: tensor.detach().float() for name, tensor in tensors.items() if tensor.is_floating_point()}
    save_file({name: tensor.contiguous().clone() for name, tensor in floats.items()}, path)


def record_state_dicts(folder):
    shared = torch.randn(6, 10)
    state = torch.nn.Linear(5, 3).state_dict()
    state.update(
        shared=shared,
        tied=shared,
        transposed=shared.t(),
        rows=shared[2:5],
        columns=shared[1:, 3:9:2],
        permuted=torch.randn(2, 3, 4).permute(2, 0, 1),
        half=torch.randn(3, 15).half()[1:],
        bfloat=torch.randn(5, 7).bfloat16().t(),
        double=torch.randn(4).double(),
        scalar=torch.tensor(2.5),
        empty=torch.empty(0, 3),
        parameter=torch.nn.Parameter(torch.randn(2, 2)),
        position_ids=torch.arange(4).expand(1, -1),
        mask=torch.ones(3, dtype=torch.bool),
    )
    (folder / "sharded").mkdir(parents=True)
    save_floats(state, folder / "expected.safetensors")
    torch.save(state, folder / "zip.bin")
    torch.save(dict(state), folder / "protocol4.bin", pickle_protocol=4)
    torch.save(state, folder / "stream.bin", _use_new_zipfile_serialization=False)

    weight_map = {name: f"pytorch_model-0000{1 + i % 2}-of-00002.bin" for i, name in enumerate(state)}
    for shard in sorted(set(weight_map.values())):
        part = OrderedDict((name, state[name]) for name in state if weight_map[name] == shard)
        torch.save(part, folder / "sharded" / shard)
    (folder / "sharded" / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": weight_map}) + "\n")

    torch.save(torch.nn.Linear(2, 2), folder / "module.bin")
    torch.save({"model": {"weight": torch.ones(2)}, "epoch": 3}, folder / "training.bin")
    torch.save({"weight": torch.ones(1).expand(4, 4)}, folder / "expanded.bin")


def randomise(parameters):
    for parameter in parameters:
        torch.nn.init.normal_(parameter, std=0.5)


def record_adapter(folder, model, safe_serialization=True, **settings):
    """The base, the adapter and PEFT's merge of the two."""
    folder.mkdir(parents=True)
    randomise(model.parameters())
    save_floats(model.state_dict(), folder / "base.safetensors")
    adapted = peft.get_peft_model(model, peft.LoraConfig(**settings))
    randomise(parameter for parameter in adapted.parameters() if parameter.requires_grad)
    with tempfile.TemporaryDirectory() as saved:
        adapted.save_pretrained(saved, safe_serialization=safe_serialization)
        for path in Path(saved).glob("adapter_*"):
            shutil.copy(path, folder)
    save_floats(adapted.merge_and_unload().state_dict(), folder / "merged.safetensors")


def llama():
    sizes = {"hidden_size": 4, "intermediate_size": 37, "num_attention_heads": 2, "num_key_value_heads": 1}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=9, num_hidden_layers=2, **sizes))


def gpt2():
    sizes = {"n_embd": 4, "n_head": 2, "n_layer": 1, "n_positions": 4, "bos_token_id": 0, "eos_token_id": 0}
    return transformers.GPT2Model(transformers.GPT2Config(vocab_size=9, **sizes))


def bert():
    sizes = {"hidden_size": 4, "intermediate_size": 6, "num_attention_heads": 2, "max_position_embeddings": 4}
    config = transformers.BertConfig(vocab_size=9, num_hidden_layers=1, **sizes)
    return transformers.BertForSequenceClassification(config)


def main():
    torch.manual_seed(0)
    shutil.rmtree(FIXTURES, ignore_errors=True)
    record_state_dicts(FIXTURES / "pytorch")
    record_adapter(
        FIXTURES / "lora_patterns",
        llama(),
        r=2,
        lora_alpha=5,
        use_rslora=True,
        target_modules=["q_proj", "v_proj", "up_proj", "down_proj", "embed_tokens"],
        rank_pattern={"v_proj": 3, "proj": 7},
        alpha_pattern={r"^model\.layers\.[1-9].*(q|up)_proj": 11, "up_proj": 0.5},
        modules_to_save=["lm_head"],
    )
    record_adapter(FIXTURES / "lora_gpt2", gpt2(), safe_serialization=False, r=2, target_modules=["c_attn", "c_proj"])
    record_adapter(
        FIXTURES / "lora_biases",
        bert(),
        r=1,
        task_type="SEQ_CLS",
        target_modules=["query", "value"],
        bias="all",
        lora_bias=True,
    )


if __name__ == "__main__":
    main()
