"""Tiny checkpoints with a head for each task, by folder name."""

import io
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import sentencepiece
import transformers
from real_texts import FERRY, NEWS
from sentence_modules import WIDTH, old_layout
from task_results import Json
from tiny_catalog import DISTILBERT, MARIAN, MODERNBERT, ROBERTA, bart, decoder, encoder, gpt
from tiny_checkpoint import EOS, TOKENS, Tiny, write_json
from tokenizers import Tokenizer, pre_tokenizers

LIMIT = 64
NLI = ["contradiction", "neutral", "entailment"]
ENTITIES = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
RERANK_TEMPLATE = (
    "{% for message in messages %}<s>{{ message.role }}: {{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}Match?{% endif %}"
)


def labelled(labels: list[str]) -> Json:
    return {"id2label": dict(enumerate(labels)), "label2id": {label: i for i, label in enumerate(labels)}}


def update_json(path: Path, changes: Json) -> None:
    write_json(path, json.loads(path.read_text()) | changes)


def with_words(tiny: Tiny, finish: Callable[[Path], None] | None = None) -> Tiny:
    """One layer, and a tokenizer that knows words, its limit, and whether it gives type ids."""

    def rewrite_tokenizer(folder: Path) -> None:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        names = ["input_ids", "attention_mask", *(["token_type_ids"] if ":1" in tiny.framing[1] else [])]
        settings = {"cls_token": "<s>", "model_max_length": LIMIT, "model_input_names": names}
        update_json(folder / "tokenizer_config.json", settings)
        if finish:
            finish(folder)

    layers = {key: 1 for key in ("num_hidden_layers", "n_layers", "n_layer") if tiny.config.get(key) == 2}
    return replace(tiny, config=tiny.config | layers, finish=rewrite_tokenizer)


def with_head(family: str, head: str, config: Json, finish: Callable[[Path], None] | None = None) -> Tiny:
    prefix, base = FAMILIES[family]
    tiny = encoder(f"{prefix}For{head}", base, typed=family == "bert", v4=True)
    return with_words(replace(tiny, config=(base if family == "distilbert" else tiny.config) | config), finish)


FAMILIES: dict[str, tuple[str, Json]] = {
    "bert": ("Bert", {}),
    "distilbert": ("DistilBert", DISTILBERT),
    "roberta": ("Roberta", ROBERTA),
    "xlm-roberta": ("XLMRoberta", ROBERTA),
    "mpnet": ("MPNet", {}),
    "modernbert": ("ModernBert", MODERNBERT | {"num_hidden_layers": 1, "reference_compile": False}),
}
HEADS = {
    "classify": ("SequenceClassification", labelled(NLI)),
    "tag": ("TokenClassification", labelled(ENTITIES)),
    "answer": ("QuestionAnswering", {}),
    "fill": ("MaskedLM", {}),
}


def with_prompts(folder: Path) -> None:
    old_layout(folder, ["mean_tokens"])
    update_json(folder / "1_Pooling/config.json", {"include_prompt": False})
    update_json(folder / "sentence_bert_config.json", {"do_lower_case": True})
    prompts = {"prompts": {"query": "Find: ", "passage": "Text: "}, "default_prompt_name": "passage"}
    write_json(folder / "config_sentence_transformers.json", {**prompts, "truncate_dim": 17})


def with_last_token(folder: Path) -> None:
    old_layout(folder, ["lasttoken"], dense=True)
    write_json(folder / "config_sentence_transformers.json", {"prompts": {"query": "Find: ", "document": ""}})


def saved_by_library(kind: str, folder: Path) -> None:
    """Modules that only recent versions of sentence-transformers have."""
    import torch
    from sentence_transformers import CrossEncoder, SentenceTransformer
    from sentence_transformers.cross_encoder.modules import LogitScore
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    if kind == "verdict":
        chat = {"chat_template": {"add_generation_prompt": True}}
        language_model = Transformer(str(folder), transformer_task="text-generation", processing_kwargs=chat)
        model = CrossEncoder(modules=[language_model, LogitScore(TOKENS.index("y"), TOKENS.index("n"))], device="cpu")
    elif kind == "pooled":
        score = Dense(WIDTH, 1, activation_function=torch.nn.Identity(), module_output_name="scores")
        model = CrossEncoder(modules=[Transformer(str(folder)), Pooling(WIDTH, "cls"), score], device="cpu")
    else:
        model = SentenceTransformer(modules=[Transformer(str(folder)), Pooling(WIDTH, "lasttoken")], device="cpu")
    model.save(str(folder), create_model_card=False)


def train_pieces(path: Path, kind: str = "unigram") -> list[str]:
    model = io.BytesIO()
    options = {"vocab_size": 70, "normalization_rule_name": "identity", "num_threads": 1, "minloglevel": 2}
    lines = iter([FERRY, *NEWS.split(". ")])
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=lines, model_writer=model, model_type=kind, **options)
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(i) for i in range(3, len(processor))]


def write_translator_tokenizer(name: str, folder: Path) -> None:
    (folder / "tokenizer.json").unlink()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    settings: Json = {"tokenizer_class": name}
    pieces = train_pieces(folder / "sentencepiece.bpe.model", "unigram" if "MBart" in name else "bpe")
    if name == "MarianTokenizer":
        specials += [">>deu<<", ">>fra<<"]
        (folder / "source.spm").write_bytes((folder / "sentencepiece.bpe.model").read_bytes())
        (folder / "sentencepiece.bpe.model").rename(folder / "target.spm")
    vocabulary = {token: i for i, token in enumerate([*specials, *pieces])}
    if name == "M2M100Tokenizer":
        codes = transformers.models.m2m_100.tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES["m2m100"]
        settings["additional_special_tokens"] = [f"__{code}__" for code in codes]
    if name in {"MarianTokenizer", "M2M100Tokenizer"}:
        (folder / "vocab.json").write_text(json.dumps(vocabulary))
    write_json(folder / "tokenizer_config.json", settings)
    if name == "NllbTokenizer":
        (folder / "sentencepiece.bpe.model").unlink()
        codes = ["eng_Latn", "deu_Latn", "fra_Latn"]
        transformers.NllbTokenizer(vocabulary, [], extra_special_tokens=codes).save_pretrained(folder)


def translator(model_class: str, tokenizer: str, vocabulary: int, config: Json | None = None) -> Tiny:
    sizes = {"vocab_size": vocabulary, "decoder_layers": 1, **(config or {})}
    return bart(model_class, sizes, embedding_std=0.25, gains={}, finish=partial(write_translator_tokenizer, tokenizer))


def qwen(finish: Callable[[Path], None], **options: Any) -> Tiny:
    return with_words(decoder("Qwen3", {"head_dim": 10, "tie_word_embeddings": True}, **options), finish)


CLASSIFIER = "SequenceClassification"
SCORE = labelled(["LABEL_0"])
IDENTITY = "torch.nn.modules.linear.Identity"
BART_FRAMING = ("<s> $A </s>", "<s> $A </s> </s> $B </s>")
CHECKPOINTS: dict[str, Tiny] = {
    **{f"{family}-{task}": with_head(family, *HEADS[task]) for family in FAMILIES for task in HEADS},
    "bert-multi-label": with_head("bert", CLASSIFIER, {"problem_type": "multi_label_classification", **labelled(NLI)}),
    "bert-regression": with_head("bert", CLASSIFIER, {"problem_type": "regression", **SCORE}),
    "modernbert-mean": with_head("modernbert", CLASSIFIER, {"classifier_pooling": "mean", **labelled(NLI[::-1])}),
    "llama-classify": with_words(replace(decoder("Llama", labelled(NLI)), model_class=f"LlamaFor{CLASSIFIER}")),
    "gpt2-classify": with_words(
        replace(gpt(f"GPT2For{CLASSIFIER}", {"pad_token_id": EOS, **labelled(NLI)}), framing=BART_FRAMING)
    ),
    "bart-classify": with_words(bart(f"BartFor{CLASSIFIER}", labelled(NLI), framing=BART_FRAMING)),
    "bart-answer": with_words(bart("BartForQuestionAnswering", framing=BART_FRAMING, v4=True)),
    "bert-rerank": with_head("bert", CLASSIFIER, SCORE),
    "xlm-roberta-rerank": with_head(
        "xlm-roberta", CLASSIFIER, {"sbert_ce_default_activation_function": IDENTITY, **SCORE}
    ),
    "bert-rerank-pooled": with_words(encoder("BertModel", typed=True), partial(saved_by_library, "pooled")),
    "qwen3-rerank": qwen(partial(saved_by_library, "verdict"), chat_template=RERANK_TEMPLATE),
    "bert-prompts": with_words(encoder("BertModel", typed=True), with_prompts),
    "qwen3-embed": qwen(with_last_token, framing=("$A </s>", "$A $B </s>")),
    "qwen3-embed-messages": qwen(partial(saved_by_library, "messages"), chat_template=RERANK_TEMPLATE),
    "mbart": translator("MBartForConditionalGeneration", "MBartTokenizer", 97),
    "mbart50": translator("MBartForConditionalGeneration", "MBart50Tokenizer", 124),
    "m2m100": translator("M2M100ForConditionalGeneration", "M2M100Tokenizer", 171),
    "nllb": translator("M2M100ForConditionalGeneration", "NllbTokenizer", 75),
    "marian": translator("MarianMTModel", "MarianTokenizer", 73, MARIAN),
}
