"""The tokenizers against the `tokenizers` library, or against AutoTokenizer where there is no tokenizer.json."""

import json
import random
import subprocess
import unicodedata

import built_tokenizers
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer
from varied_lines import varied_lines

pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")

GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
T5 = "google-t5/t5-small"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
CASED_BERT = "distilbert/distilbert-base-cased-distilled-squad"
# One model for each pipeline, then those that share one of these.
DISTINCT = [
    *[GPT2, ROBERTA, T5, XLM_ROBERTA, MINILM, MPNET, CASED_BERT],
    *["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small", "answerdotai/ModernBERT-base"],
]
OTHERS = [
    *["cross-encoder/ms-marco-MiniLM-L6-v2", "intfloat/e5-small-v2", "google/flan-t5-base"],
    *["facebook/bart-large-mnli", "facebook/bart-large-cnn"],
]
WITHOUT_TOKENIZER_JSON = ["dslim/bert-base-NER", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"]
BUILT = {build.__name__: build for build in built_tokenizers.BUILDERS}
WRITTEN = {write.__name__.removeprefix("write_"): write for write in built_tokenizers.WRITERS}

ACCENTS = "Živković met Dvořák in Łódź"
LINES = [ACCENTS, unicodedata.normalize("NFD", ACCENTS), "Total:\n\n1234567 + 89\n\n\n\nDone", *varied_lines(9997)]


@pytest.fixture(scope="module")
def folder_of(real_model, tmp_path_factory):
    """The folder of a published model, or of one of built_tokenizers.py's."""
    made = {}

    def folder(name):
        if "/" in name:
            return real_model(name, tokenizer_only=True)
        if name not in made:
            made[name] = tmp_path_factory.mktemp(name)
            if name in BUILT:
                BUILT[name]().save(str(made[name] / "tokenizer.json"))
            else:
                WRITTEN[name](made[name])
        return made[name]

    return folder


@pytest.fixture
def tokenize(simak, tmp_path):
    def run(folder, lines):
        file = tmp_path / "lines.jsonl"
        file.write_text("".join(json.dumps({"text": line}) + "\n" for line in lines))
        return simak.json("tokenize", folder, "--input", file)

    return run


@pytest.fixture
def run_tokenizer(simak):
    def run(folder, requests):
        lines = "".join(json.dumps(request) + "\n" for request in requests)
        command = [simak.path.with_name("run_tokenizer"), folder]
        done = subprocess.run(command, input=lines.encode(), capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def library(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def assert_same_encodings(results, reference, lines):
    for line, result, expected in zip(lines, results, reference.encode_batch(lines), strict=True):
        assert result["token_ids"] == expected.ids, ascii(line[:200])
        assert list(map(tuple, result["offsets"])) == expected.offsets, ascii(line[:200])


@pytest.mark.parametrize("name", [*DISTINCT, *OTHERS, *BUILT])
def test_ids_and_offsets(tokenize, folder_of, name):
    folder = folder_of(name)
    assert_same_encodings(tokenize(folder, LINES), library(folder), LINES)


@pytest.mark.parametrize("name", WITHOUT_TOKENIZER_JSON)
def test_repositories_with_only_vocab_txt(tokenize, folder_of, name):
    folder = folder_of(name)
    assert_same_encodings(tokenize(folder, LINES), AutoTokenizer.from_pretrained(folder).backend_tokenizer, LINES)


@pytest.mark.parametrize("name", [GPT2, ROBERTA, MPNET, T5, XLM_ROBERTA])
def test_older_files_without_tokenizer_json(tokenize, folder_of, tmp_path, name):
    folder = tmp_path / "older"
    folder.mkdir()
    for file in folder_of(name).iterdir():
        if file.name != "tokenizer.json":
            (folder / file.name).symlink_to(file)
    reference = AutoTokenizer.from_pretrained(folder).backend_tokenizer
    assert_same_encodings(tokenize(folder, LINES[:2000]), reference, LINES[:2000])


@pytest.mark.parametrize("name", [GPT2, MINILM, T5, "llama2", "llama3"])
def test_long_runs_of_one_character(tokenize, folder_of, name):
    lines = [character * 50_000 + "." for character in "q -漢"]
    assert_same_encodings(tokenize(folder_of(name), lines), library(folder_of(name)), lines)


@pytest.mark.parametrize("normalizer", [normalizers.BertNormalizer(), normalizers.NFKC()], ids=["bert", "nfkc"])
def test_every_character_is_classed_and_normalized_alike(tokenize, tmp_path, normalizer):
    ranges = [(1, 0x3400), (0x9F00, 0xAD00), (0xF8FF, 0x12500), (0x12F00, 0x13500), (0x16000, 0x17000)]
    ranges += [(0x1BC00, 0x20001), (0x2B800, 0x2B930), (0x2F800, 0x2FA20), (0xE0000, 0xE0200)]
    # Between two marks, a character shows whether it is reordered. The space keeps them from piling up.
    words = [f"a\u0345{chr(c)}\u0334b" for first, last in ranges for c in range(first, last)]
    lines = [" ".join(words[i : i + 16]) for i in range(0, len(words), 16)]
    alphabet = sorted(set(normalizer.normalize_str("".join(lines))))
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(["<unk>", *alphabet])}, [], unk_token="<unk>"))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), pre_tokenizers.Metaspace()])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same_encodings(tokenize(tmp_path, lines), tokenizer, lines)


@pytest.mark.parametrize("name", [GPT2, ROBERTA, MINILM, T5, "llama3", "other_settings"])
def test_pairs_truncation_and_words(run_tokenizer, folder_of, name):
    rng = random.Random(0)
    requests = []
    for i in range(200):
        request = {"text": rng.choice(LINES), "max_tokens": rng.randint(5, 60), "add_special_tokens": i % 4 > 0}
        requests.append({**request, "pair": rng.choice(LINES)} if i % 3 else request)
    reference = library(folder_of(name))
    for request, result in zip(requests, run_tokenizer(folder_of(name), requests), strict=True):
        reference.enable_truncation(request["max_tokens"])
        expected = reference.encode(request["text"], request.get("pair"), False, request["add_special_tokens"])
        for field, values in result.items():
            assert values == [-1 if value is None else value for value in getattr(expected, field)], (field, request)


@pytest.mark.parametrize("name", [GPT2, MINILM, T5, *BUILT])
def test_decoding_whole_and_streamed(run_tokenizer, folder_of, name):
    rng = random.Random(0)
    reference = library(folder_of(name))
    sequences = [encoding.ids for encoding in reference.encode_batch(LINES[:200])]
    # Missing and stray tokens break characters apart, and some ids have no token.
    size = reference.get_vocab_size() + 5
    sequences += [[i if rng.random() < 0.8 else rng.randrange(size) for i in ids] for ids in sequences]
    special = {i for i, token in reference.get_added_tokens_decoder().items() if token.special}
    for ids, result in zip(sequences, run_tokenizer(folder_of(name), [{"ids": ids} for ids in sequences]), strict=True):
        assert result["with_special"] == reference.decode(ids, skip_special_tokens=False)
        # The library's own skipping misses the special tokens that its normalizer respells.
        assert result["text"] == reference.decode([i for i in ids if i not in special])
        assert "".join(result["streamed"]) == result["text"]


@pytest.mark.parametrize("name", [GPT2, MINILM, T5, "llama2_normalized_tokens", "gemma", "qwen", "marian", "mbart"])
def test_plain_text_never_gives_a_special_token(run_tokenizer, folder_of, name):
    folder = folder_of(name)
    reference = library(folder) if name not in WRITTEN else AutoTokenizer.from_pretrained(folder)
    added = reference.get_added_tokens_decoder() if name not in WRITTEN else reference.added_tokens_decoder
    special = {i: token.content for i, token in added.items() if token.special and "unk" not in token.content.lower()}
    spellings = list(special.values())[:8]
    wide = ["".join(chr(ord(c) + 0xFEE0) for c in spelling) for spelling in spellings]
    texts = [text for token in spellings + wide for text in (token, f"a{token}b", f"a {token} b", token * 2)]
    requests = [
        {"text": text, "add_special_tokens": False, "plain": plain} for plain in (False, True) for text in texts
    ]
    found = [special.keys() & result["ids"] for result in run_tokenizer(folder, requests)]
    assert set().union(*found[: len(texts)]) >= set(list(special)[:8])
    assert not any(found[len(texts) :])


@pytest.mark.parametrize("name", WRITTEN)
def test_sentencepiece_and_translation_tokenizers(run_tokenizer, folder_of, name):
    folder = folder_of(name)
    reference = AutoTokenizer.from_pretrained(folder)
    lines = [">>deu<< Hello", ">>xx<<Hello", "a >>deu<< b", "", " ", *LINES[:500]]
    sources = reference(lines)["input_ids"]
    targets = reference(text_target=lines)["input_ids"]
    requests = [{"text": line, "target": target} for target in (False, True) for line in lines]
    results = run_tokenizer(folder, [*requests, {"text": "one", "pair": "two"}])
    assert [result["ids"] for result in results] == [*sources, *targets, reference("one", "two")["input_ids"]]
    decoded = run_tokenizer(folder, [{"ids": ids} for ids in targets])
    assert [result["text"] for result in decoded] == reference.batch_decode(targets, skip_special_tokens=True)


@pytest.mark.parametrize("name", ["nllb", "legacy_nllb", "m2m100", "mbart", "mbart50"])
def test_each_text_gets_its_own_language(run_tokenizer, folder_of, name):
    reference = AutoTokenizer.from_pretrained(folder_of(name))
    codes = list(getattr(reference, "lang_code_to_id", None) or reference.extra_special_tokens)
    assert len(codes) >= 25
    text = "The well is dry."
    requests, expected = [], []
    for code in codes:
        reference.src_lang = reference.tgt_lang = code
        requests += [{"text": text, "language": code}, {"text": text, "language": code, "target": True}]
        expected += [reference(text)["input_ids"], reference(text_target=text)["input_ids"]]
    assert [result["ids"] for result in run_tokenizer(folder_of(name), requests)] == expected
