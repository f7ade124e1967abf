"""Small tokenizers, trained on the spot, of the kinds whose published files not everyone may download."""

import io
import json

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import NllbTokenizer
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES
from varied_lines import varied_lines

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_PATTERN = LLAMA3_PATTERN.replace("{1,3}", "")
CORPUS = varied_lines(1500, seed=1, special_tokens=False)


def _train_bpe(pre_tokenizer, special_tokens, **options):
    """The vocabulary and the merges."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=3000, special_tokens=special_tokens, show_progress=False, **options)
    tokenizer.train_from_iterator(CORPUS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def _byte_level(pattern, **options):
    split = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(pattern), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    vocabulary, merges = _train_bpe(split, [], initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    # Without their merges, the last tokens are reached only by looking up whole words.
    tokenizer = Tokenizer(models.BPE(vocabulary, merges[:-300], **options))
    tokenizer.pre_tokenizer = split
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "<|endoftext|>", "<|im_start|>"])
    return tokenizer


def _start_with_bos(tokenizer):
    return processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", tokenizer.token_to_id("<s>"))])


def llama3():
    tokenizer = _byte_level(LLAMA3_PATTERN, ignore_merges=True)
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(trim_offsets=False), _start_with_bos(tokenizer)]
    )
    return tokenizer


def qwen():
    tokenizer = _byte_level(QWEN_PATTERN)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens([AddedToken("<mask>", normalized=False)])
    return tokenizer


def _byte_fallback(strip, normalized=False):
    special = ["<unk>", "<s>", "</s>"]
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256)]
    # Whole lines are trained on, so that some merges cross spaces.
    vocabulary, merges = _train_bpe(pre_tokenizers.Metaspace(split=False), special + byte_tokens, limit_alphabet=400)
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.add_special_tokens([AddedToken(token, normalized=normalized) for token in special])
    tokenizer.post_processor = _start_with_bos(tokenizer)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)] if strip else steps)
    return tokenizer


def llama2():
    tokenizer = _byte_fallback(strip=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


def llama2_older(normalized=False):
    tokenizer = _byte_fallback(strip=True, normalized=normalized)
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return tokenizer


def llama2_normalized_tokens():
    return llama2_older(normalized=True)


def phi3():
    tokenizer = llama2_older()
    tokenizer.add_special_tokens([AddedToken("<|im_start|>", rstrip=True, normalized=False)])
    return tokenizer


def gemma():
    tokenizer = _byte_fallback(strip=False)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.add_special_tokens(["<start_of_turn>"])
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in ["\n", "\n\n", "\t\t", "▁▁", "<div"]])
    return tokenizer


def other_settings():
    """What no one family uses, in one tokenizer."""
    tokenizer = Tokenizer(models.BPE(*_train_bpe(pre_tokenizers.Metaspace(), ["<unk>"]), unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase(), normalizers.Strip()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Digits(individual_digits=False),
            pre_tokenizers.Punctuation("merged_with_previous"),
            pre_tokenizers.Split(Regex(r"[^\t]+"), "removed", invert=True),
            pre_tokenizers.Metaspace(prepend_scheme="first"),
        ]
    )
    tokenizer.add_tokens([AddedToken("The", single_word=True), AddedToken("Fog", lstrip=True, rstrip=True)])
    tokenizer.post_processor = processors.BertProcessing(("<unk>", 0), ("<unk>", 0))
    return tokenizer


def word_level():
    tokenizer = Tokenizer(models.WordLevel(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    trainer = trainers.WordLevelTrainer(vocab_size=500, special_tokens=["<unk>"], show_progress=False)
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


BUILDERS = [llama2, llama2_older, llama2_normalized_tokens, phi3, gemma, llama3, qwen, other_settings, word_level]


def write_json(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")


def train_sentencepiece(path, model_type="unigram", lines=CORPUS, **options):
    """Returns the pieces."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type=model_type,
        vocab_size=2000,
        hard_vocab_limit=False,
        character_coverage=0.98,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(i) for i in range(len(processor))]


def _write_vocabulary(path, first, pieces):
    """As in published files, the ids are not the model's, and a few of its pieces have none."""
    kept = sorted(set(pieces) - set(pieces[20::50]) - {"<s>", *first})
    write_json(path, {token: i for i, token in enumerate([*first, *kept])})


def write_marian(folder, separate_vocabs=False):
    source = train_sentencepiece(folder / "source.spm", lines=CORPUS[:750])
    target = train_sentencepiece(folder / "target.spm", lines=CORPUS[750:])
    first = ["</s>", "<unk>", "<pad>", ">>deu<<"]
    _write_vocabulary(folder / "vocab.json", first, source if separate_vocabs else source + target)
    if separate_vocabs:
        _write_vocabulary(folder / "target_vocab.json", first, target)
    write_json(folder / "tokenizer_config.json", {"separate_vocabs": separate_vocabs})
    write_json(folder / "config.json", {"model_type": "marian"})


def write_marian_with_two_vocabularies(folder):
    write_marian(folder, separate_vocabs=True)


def write_m2m100(folder):
    pieces = train_sentencepiece(folder / "sentencepiece.bpe.model", "bpe")
    _write_vocabulary(folder / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>"], pieces)
    codes = [f"__{code}__" for code in FAIRSEQ_LANGUAGE_CODES["m2m100"]]
    config = {"tokenizer_class": "M2M100Tokenizer", "src_lang": "zu", "tgt_lang": "de"}
    write_json(folder / "tokenizer_config.json", {**config, "additional_special_tokens": codes})


def write_mt5(folder):
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    train_sentencepiece(folder / "spiece.model", lines=CORPUS[:750], user_defined_symbols=["▁<extra_id_0>"], **ids)
    write_json(folder / "tokenizer_config.json", {"extra_ids": 0})
    write_json(folder / "config.json", {"model_type": "mt5"})


def write_mbart(folder):
    train_sentencepiece(folder / "sentencepiece.bpe.model", lines=CORPUS[:750])
    write_json(folder / "config.json", {"model_type": "mbart"})


def write_mbart50(folder):
    write_mbart(folder)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "MBart50Tokenizer", "src_lang": "sl_SI"})


def write_nllb(folder, legacy_behaviour=False):
    vocabulary, merges = _train_bpe(pre_tokenizers.Metaspace(), ["<s>", "<pad>", "</s>", "<unk>"], limit_alphabet=400)
    NllbTokenizer(vocabulary, merges, src_lang="fra_Latn", legacy_behaviour=legacy_behaviour).save_pretrained(folder)


def write_legacy_nllb(folder):
    write_nllb(folder, legacy_behaviour=True)


WRITERS = [
    *[write_marian, write_marian_with_two_vocabularies, write_m2m100, write_mt5],
    *[write_mbart, write_mbart50, write_nllb, write_legacy_nllb],
]
