"""The inputs that each target starts from. All are the other tests' fixtures, or are made here."""

import base64
import json
import shutil
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "e2e"), str(TESTS / "reference")]

import built_tokenizers  # noqa: E402
import test_chat_template as templates  # noqa: E402
import test_schema as schemas  # noqa: E402
import test_server_structured as structured  # noqa: E402
from pydantic import TypeAdapter  # noqa: E402
from tokenizers import Tokenizer, normalizers  # noqa: E402
from varied_lines import varied_lines  # noqa: E402

FIXTURES = TESTS / "fixtures"
FILES = FIXTURES / "checkpoint_files"
MODEL_FOLDERS = [FIXTURES / "tasks/models", FIXTURES / "recurrent", FIXTURES / "models"]
TOKENIZER_FILES = ["tokenizer*.json", "*vocab.*", "merges.txt", "*.model", "*.spm"]


def pack(parts):
    """One input, as target.h reads it."""

    def encoded(value):
        return value if isinstance(value, bytes) else (value if isinstance(value, str) else json.dumps(value)).encode()

    return b"".join(f"\n--8<-- {name}\n".encode() + encoded(value) for name, value in parts.items())


def files_of(folder, *patterns):
    found = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
    return {str(path.relative_to(folder)): path.read_bytes() for path in found if "reference" not in path.name}


def small_tokenizer(build):
    """Trained on a few lines, so that most of its file is settings."""
    corpus, built_tokenizers.CORPUS = built_tokenizers.CORPUS, ["The café's 12345 qq", "漢字 the mill"]
    try:
        return build()
    finally:
        built_tokenizers.CORPUS = corpus


def prepare_tokenizers(root):
    def folder(name):
        (root / name).mkdir(parents=True)
        return root / name

    for build in built_tokenizers.BUILDERS:
        small_tokenizer(build).save(str(folder(build.__name__) / "tokenizer.json"))
    for name in ["marian", "m2m100", "mbart", "mbart50", "nllb", "bert-tag", "qwen3-rerank"]:
        for file, data in files_of(MODEL_FOLDERS[0] / name, *TOKENIZER_FILES, "config.json").items():
            (root / name).mkdir(exist_ok=True)
            (root / name / file).write_bytes(data)

    t5, rules = folder("t5"), root / "rules.tsv"
    rules.write_text("FB01\t66 69\n65 301\tE9\n9\t20\n141\t4C\n200B\t\n")
    options = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "normalization_rule_tsv": str(rules)}
    pieces = built_tokenizers.train_sentencepiece(t5 / "spiece.model", lines=varied_lines(3), **options)
    built_tokenizers.write_json(t5 / "tokenizer_config.json", {"tokenizer_class": "T5Tokenizer", "extra_ids": 2})
    rules.unlink()

    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    charsmap = ModelProto.FromString((t5 / "spiece.model").read_bytes()).normalizer_spec.precompiled_charsmap
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    unigram = {
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(charsmap).decode()},
        "pre_tokenizer": metaspace,
        "decoder": metaspace,
        "model": {"type": "Unigram", "unk_id": 2, "vocab": [[piece, -len(piece) / 3] for piece in pieces]},
    }
    built_tokenizers.write_json(folder("unigram") / "tokenizer.json", unigram)

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cafe", "##s", "'", "s", "1", "##2", "漢"]
    (folder("wordpiece") / "vocab.txt").write_text("\n".join(words))
    built_tokenizers.write_json(root / "wordpiece/tokenizer_config.json", {"tokenizer_class": "BertTokenizer"})
    from tokenizers.implementations import BertWordPieceTokenizer

    bert = Tokenizer.from_str(BertWordPieceTokenizer(str(root / "wordpiece/vocab.txt")).to_str())
    bert.normalizer = normalizers.Sequence([normalizers.NFKC(), bert.normalizer, normalizers.Strip()])
    bert.save(str(folder("bert") / "tokenizer.json"))
    small_tokenizer(built_tokenizers.qwen).model.save(str(folder("gpt2")))
    built_tokenizers.write_json(root / "gpt2/tokenizer_config.json", {"tokenizer_class": "RobertaTokenizer"})


def prepare(root):
    """The folders that inputs name with a part that starts with @."""
    prepare_tokenizers(root / "tokenizers")
    for folder in (folder for parent in MODEL_FOLDERS for folder in parent.iterdir()):
        shutil.rmtree(root / "models" / folder.name, ignore_errors=True)
        shutil.copytree(folder, root / "models" / folder.name, ignore=shutil.ignore_patterns("reference*"))
    shutil.copytree(root / "models/llama", root / "models/caller")
    (root / "models/caller/chat_template.jinja").write_text(structured.TEMPLATES["hermes"])
    for folder in FILES.glob("lora_*"):
        shutil.copytree(folder, root / "adapters" / folder.name)


def header_and_data(path):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return {"header": data[8:end], "data": data[end:]}


def safetensors(_):
    for path in [FILES / "pytorch/expected.safetensors", *FILES.glob("*/base.safetensors")]:
        yield header_and_data(path)
        yield {"model.safetensors": path.read_bytes()}
    for dtype, size in {"F16": 2, "BF16": 2, "F64": 8, "I64": 8, "BOOL": 1}.items():
        tensor = {"dtype": dtype, "shape": [1, 2], "data_offsets": [0, 2 * size]}
        parts = {"header": {"a": tensor, "__metadata__": {"format": "pt"}}, "data": bytes(2 * size)}
        yield parts
    header = json.dumps(parts["header"]).encode()
    shard = len(header).to_bytes(8, "little") + header + parts["data"]
    yield {"model.safetensors.index.json": {"weight_map": {"a": "one.safetensors"}}, "one.safetensors": shard}


def pytorch(_):
    yield from ({"pytorch_model.bin": path.read_bytes()} for path in sorted(FILES.glob("pytorch/*.bin")))
    yield files_of(FILES / "pytorch/sharded", "*")


def adapter(root):
    for folder in sorted((root / "adapters").iterdir()):
        weights = folder / "adapter_model.safetensors"
        tensors = header_and_data(weights) if weights.exists() else files_of(folder, "adapter_model.bin")
        yield {"@base": folder.name, **files_of(folder, "adapter_config.json"), **tensors}


def weight_cache(_):
    for damage in [b"", b"\x08\x01", b"\x20\xff\x27\x7f", b"\xc0\x00", b"\x64"]:
        yield {"description": "int8\nmodel\n", "weights": "abc,," + "d" * 64, "damage": damage}


def model(root):
    for folder in sorted((root / "models").iterdir()):
        settings = files_of(folder, "*config*.json", "modules.json", "*/config.json", "*.jinja")
        yield {"@model": folder.name, **settings}


def tokenizer_files(root, is_sentencepiece):
    for folder in sorted((root / "tokenizers").iterdir()):
        files = files_of(folder, "*")
        if any(name.endswith((".model", ".spm")) for name in files) == is_sentencepiece:
            yield files


def tokenizer_json(root):
    return tokenizer_files(root, is_sentencepiece=False)


def sentencepiece(root):
    return tokenizer_files(root, is_sentencepiece=True)


def tokenize(root):
    for seed, folder in enumerate(sorted((root / "tokenizers").iterdir())):
        for text in varied_lines(100, seed)[-3:]:
            yield {"@tokenizer": folder.name, "text": text, "ids": text, "stop": text[3:5] * (seed % 2)}


def jinja(_):
    for template in templates.VALID + templates.INVALID:
        yield {"template": template, "variables": templates.VARIABLES}
    for template in structured.TEMPLATES.values():
        yield {"template": template, "variables": {**templates.CONVERSATIONS[-1], **templates.TOKENS}}


def schema(_):
    yield from ({"schema": TypeAdapter(kind).json_schema()} for kind in schemas.TYPES.values())
    yield from ({"schema": written} for written in schemas.SCHEMAS.values())


def tool_calls(_):
    call = json.dumps({"name": "plot", "arguments": {"dir": 'a/{b"é', "at": [1, {}]}}, ensure_ascii=False)
    llama = call.replace("arguments", "parameters")
    backwards = '{"arguments": {}, "name": "weather"}'
    for reply in [f"<tool_call>\n{call}\n</tool_call> So <tool_call>{backwards}</tool_call>", f"{llama}; {llama}"]:
        yield from (
            {"reply": start + reply} for start in ["", " <think>\nHm 🦔\n</think>\n\n", "Hm</think><|python_tag|>"]
        )


def request(_):
    user = {"role": "user", "content": [{"type": "text", "text": "Hi"}]}
    call = {"id": "a", "type": "function", "function": {"name": "wait", "arguments": "{}"}}
    history = [user, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "", "tool_call_id": "a"}]
    items = [user, {"type": "function_call", "call_id": "a", "name": "wait", "arguments": "{}"}]
    items += [{"type": "function_call_output", "call_id": "a", "output": "x"}, {"type": "reasoning", "content": "Hm"}]
    sampling = {"temperature": 1, "top_p": 0.9, "top_k": 5, "min_p": 0.1, "seed": 1, "stop": ["a"], "min_tokens": 1}
    rules = {"logit_bias": {"5": 1}, "presence_penalty": 1, "repetition_penalty": 1.1, "no_repeat_ngram": 2}
    beams = {"num_beams": 2, "length_penalty": 1, "early_stopping": "never", "truncate": True}
    stream = {"stream": True, "stream_options": {"include_usage": True}, "n": 2}
    named = {"name": "a", "schema": schemas.SCHEMAS["open object"]}
    chat = {"model": "llama", "messages": [user], "max_tokens": 3}
    prompt = {"model": "llama", "prompt": "Hi", "max_tokens": 3}
    caller = {"model": "caller", "tool_choice": "required", "parallel_tool_calls": False}
    bodies = {
        "chat/completions": [
            {**chat, **sampling, **stream, "logprobs": True, "top_logprobs": 2},
            {**chat, **rules, "response_format": {"type": "json_schema", "json_schema": named}},
            {**chat, **caller, "messages": history, "tools": structured.WRAPPED[1:], "chat_template_kwargs": {"a": 1}},
        ],
        "completions": [
            {**prompt, **stream, **rules, "prompt": [[5, 6], [7]], "echo": True, "logprobs": 2},
            {**prompt, **beams, "model": "t5"},
            {**prompt, "model": "mbart", "source_lang": "en_XX", "target_lang": "de_DE"},
        ],
        "responses": [
            {**caller, "input": items, "tools": structured.FLAT[1:], "max_output_tokens": 3, "stream": True},
            {"model": "llama", "input": "Hi", "max_output_tokens": 3, "text": {"format": {"type": "json_object"}}},
        ],
        "embeddings": [{"model": "bert", "input": ["a", "b"], "dimensions": 2, "encoding_format": "base64"}],
        "rerank": [{"model": "bert-rerank", "query": "a", "documents": ["b", {"text": "c"}], "top_n": 1}],
        "score": [{"model": "t5", "inputs": [{"token_ids": [5, 6], "target": "b", "id": 1}], "top_logprobs": 1}],
        "classify": [{"model": "bert-classify", "text": "a", "labels": ["b", "c"], "template": "{}"}],
        "tag": [{"model": "bert-tag", "inputs": ["Zoë met Ada"], "aggregation": "max", "overlap": 2}],
        "answer": [{"model": "bert-answer", "text": "Ada won the cup.", "question": "?", "window": 12, "overlap": 2}],
        "fill": [{"model": "bert-fill", "text": "a [MASK] <mask>", "top_k": 2}],
        "predict": [{"model": "predict-gru", "values": [[1, 2, 3]] * 7}],
        "tokenize": [{"model": "llama", "text": "é🦔"}],
        "attention": [{"model": "t5", "text": "ab", "layers": [0], "heads": [1], "max_tokens": 2, "beams": 2}],
    }
    yield from ({"@path": f"/v1/{path}", "body": body} for path, some in bodies.items() for body in some)


TARGETS = {
    seeds.__name__: seeds
    for seeds in [
        *[safetensors, pytorch, adapter, weight_cache, model, tokenizer_json, sentencepiece],
        *[tokenize, jinja, schema, tool_calls, request],
    ]
}


def write(root):
    """Fills root/prepared, and root/seeds/TARGET for each target."""
    prepare(root / "prepared")
    for name, seeds in TARGETS.items():
        (root / "seeds" / name).mkdir(parents=True)
        for index, parts in enumerate(seeds(root / "prepared")):
            (root / "seeds" / name / f"{index:03}").write_bytes(pack(parts))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
