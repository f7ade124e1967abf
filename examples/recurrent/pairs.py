"""Reads a file of tab-separated pairs, and makes the tokenizer for it."""

import codecs
import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

Example = TypeVar("Example")

SPECIALS = ["<s>", "</s>", "<unk>"]
START, END, UNKNOWN = range(len(SPECIALS))
UNITS = ["words", "characters", "characters-to-words"]


@contextmanager
def naming(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}, line {number}: {error}") from None


def is_quoted(fields: list[str]) -> bool:
    """Whether the quotation marks are a spreadsheet's: around every field, or around all that hold doubled ones."""
    marked = [field for field in fields if '"' in field]
    telling = len(marked) == len(fields) or any('""' in field for field in marked)
    return telling and all(re.fullmatch(r'"([^"]|"")+"', field) for field in marked)


def read(path: Path, parse: Callable[[str, str], Example]) -> list[Example]:
    """`parse` of the two fields of each line that is not blank. Its ValueError gains the number of the line."""
    rows = {}
    for number, data in enumerate(path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        with naming(path, number):
            if not (line := data.decode().rstrip()):
                continue
            if "\0" in line:
                raise ValueError("it has a NUL byte: save the file as UTF-8")
            rows[number] = [field.strip() for field in line.split("\t")]
            if len(rows[number]) != 2 or not all(rows[number]):
                raise ValueError(f"expected two fields with one tab between them, and found {line[:80]!r}")
    if not rows:
        raise ValueError(f"{path} has no pairs")

    examples, quoted = [], is_quoted([field for fields in rows.values() for field in fields])
    for number, fields in rows.items():
        with naming(path, number):
            examples.append(parse(*(next(csv.reader(["\t".join(fields)], delimiter="\t")) if quoted else fields)))
    return examples


def read_texts(path: Path) -> list[tuple[str, str]]:
    return read(path, lambda source, target: (source, target))


def numbers(field: str) -> list[float]:
    values = [float(word) for word in field.split()]
    if not all(map(math.isfinite, values)):
        raise ValueError("a number is not finite")
    return values


def make_tokenizer(units: str, sources: list[str], targets: list[str], size: int) -> Tokenizer:
    """One tokenizer for both sides, with at most `size` tokens: the commonest. It ends each text with END."""
    normalizer, splitter = normalizers.NFC(), pre_tokenizers.WhitespaceSplit()
    counts: Counter[str] = Counter()
    for texts, spelled in ((sources, units != "words"), (targets, units == "characters")):
        for text in map(normalizer.normalize_str, texts):
            pieces = [text] if units == "characters" else [word for word, _ in splitter.pre_tokenize_str(text)]
            counts.update("".join(pieces) if spelled else pieces)
    tokens = [*SPECIALS, *(token for token, _ in counts.most_common() if token not in SPECIALS)]
    vocabulary = {token: index for index, token in enumerate(tokens[:size])}

    if units == "words":
        tokenizer = Tokenizer(models.WordLevel(vocabulary, SPECIALS[UNKNOWN]))
    else:
        # BPE without merges gives characters, and `ignore_merges` first looks for the whole word.
        tokenizer = Tokenizer(
            models.BPE(vocabulary, [], unk_token=SPECIALS[UNKNOWN], ignore_merges=units != "characters")
        )
    if units == "characters":
        tokenizer.decoder = decoders.Fuse()
    else:
        tokenizer.pre_tokenizer = splitter
    tokenizer.normalizer = normalizer
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.post_processor = processors.TemplateProcessing(
        f"$A {SPECIALS[END]}", special_tokens=[(SPECIALS[END], END)]
    )
    return tokenizer
