"""Seeded lines of text that reach the corners of a tokenizer: many scripts, emoji, code and odd white space."""

import random
import unicodedata

SENTENCES = [
    "The ferry was cancelled on Monday because of fog, and they don't think it'll sail before Tuesday's tide.",
    "WE'VE SAID I'M SURE HE'D GO; it isn’t “fine” — it's unaffordable… naïve coöperation (see §4.2) costs $1,299.50!",
    "Živković met Dvořák in Łódź; İstanbul'da ılık bir gün, Straße und GRÜẞE, ÅNGSTRÖM œuvre façade ǅemal",
    "Người đàn ông ở Thừa Thiên Huế đã kể chuyện những chiếc thuyền",
    "Паром отменили в понедельник из-за тумана, ёжик и ЙОД; Їжак п'є каву",
    "ΟΔΥΣΣΕΥΣ ταξίδεψε στην Ιθάκη; ᾠδή ἀρχαία",
    "أُلغيت العبّارة يوم الاثنين بسبب الضباب ١٢٣٤ ﷺ ﻻ؟ کشتی می‌رود",
    "הַמַּעְבֹּרֶת בוטלה ביום שני בגלל ערפל",
    "कोहरे के कारण सोमवार को नौका रद्द कर दी गई। क़िला १२३ ক্ষমা করো கப்பல் கொண்டு ನಮಸ್ಕಾರ ශ්‍රී",
    "เรือข้ามฟากถูกยกเลิกเมื่อวันจันทร์ น้ำ ສະບາຍດີ ខ្មែរ မြန်မာ བོད་སྐད།",
    "渡轮因大雾于周一停航，周二恢复。「鬱」 𠮷野家 豈 （括号）！",
    "フェリーは霧のため月曜日に欠航しました。 ｶﾞｷﾞｸﾞ ﾊﾟﾝ ㍿ ＡＢＣ１２３",
    "안개 때문에 월요일에 여객선이 취소되었습니다 ㅋㅋㅋ 한글",
    "ბორანი გაუქმდა Լաստանավը չեղարկվեց ጀልባው ተሰርዟል ᏣᎳᎩ ᠮᠣᠩᠭᠣᠯ",
    "🦔 👩‍👩‍👧‍👦 👍🏽 🇯🇵🇧🇷 ❤️ 1️⃣ 🏳️‍🌈 😀😀😀 ☺ 🫠 🧑‍💻",
    "ﬁne ﬃ ™ ½ x² Ⅻ ① ℃ Å Ω ∑ ∫ ≠ → ± € 𝐁𝐨𝐥𝐝 ¨ ´ ſ'ſ ▁ ▁▁x Ġ Ċ � ##ing",
    "Z̷̢̈́a̶͖̽l̸̰͝g̵̣̀o ạ̇ ạ̇ q̣̇ ́ ̈́",
    'def f(x_1: int) -> dict[str, Any]:\n\tif x_1 >= 0x1F:\n\t\treturn {"a": [1, 2.5e-3]}  # done',
    "for (int i = 0; i < n; ++i) { sum += a[i] << 2; } // ---- ==== **** ....",
    '<div class="row"><a href="https://example.org/a?b=1&c=%20#d">me@example.org</a></div> C:\\Temp\\x.txt',
    "Total:\n\n1234567 + 89\n\n\n\nDone 3.14159 2024-02-29 999 0000000 1111 10,000,000",
]
SPACES = [
    *["", "  ", "   ", " " * 9, " " * 33, "\t", "\t\t", "\n", "\n\n", "\r\n", "\r", " \n ", "\n    ", "\v", "\f"],
    *"\x00\x04\x1b\x1c\x1f\x7f\x85\xa0\xad\u1680\u180e\u2003\u2009\u200b\u200d\u200e\u2028\u2029\u202f\u3000\ufeff",
]
SPECIAL_TOKENS = [
    *["<s>", "</s>", "<unk>", "<pad>", "<mask>", "[MASK]", "[SEP]", "[mask]", "<extra_id_0>", "<extra_id_17>"],
    *["<|endoftext|>", "<|im_start|>", "<|im_end", "<0x41>", "<start_of_turn>", "[unused1]", "＜/s＞"],
]
BLOCKS = [(0x21, 0x7E), (0xA0, 0x52F), (0x590, 0x1FFF), (0x2000, 0x33FF), (0x4E00, 0xD7A3), (0xF900, 0x1FAFF)]
WORDS = [sentence.split(" ") for sentence in SENTENCES]


def _random_characters(rng, count):
    """Only characters of Unicode 3.2, the one database that every Python has, so the lines are the same everywhere."""
    low, high = rng.choice(BLOCKS)
    found = ""
    while len(found) < count:
        character = chr(rng.randint(low, high))
        if unicodedata.ucd_3_2_0.category(character) != "Cn":
            found += character
    return found


def _word(rng, words, special_tokens):
    roll = rng.random()
    word = rng.choice(words)
    if roll < 0.70:
        return word
    if roll < 0.76:
        return rng.choice([word.upper(), word.title(), unicodedata.normalize("NFD", word)])
    if roll < 0.82:
        return word[rng.randrange(len(word) + 1) :] + rng.choice(rng.choice(WORDS))
    if roll < 0.88:
        return _random_characters(rng, rng.randint(1, 5))
    if roll < 0.93:
        return str(rng.getrandbits(rng.randint(1, 50)))
    if roll < 0.95:
        return word[:2] * rng.choice([3, 4, 7, 50, 51])
    return rng.choice(SPECIAL_TOKENS) if special_tokens else word


def varied_lines(count, seed=0, special_tokens=True):
    """`count` texts, none of them blank. They may hold line breaks and the spellings of special tokens."""
    rng = random.Random(seed)
    lines = list(SENTENCES)
    while len(lines) < count:
        words = rng.choice(WORDS)
        line = rng.choice(SPACES) if rng.random() < 0.15 else ""
        for _ in range(rng.randint(1, 10)):
            if rng.random() < 0.15:
                words = rng.choice(WORDS)
            line += _word(rng, words, special_tokens) + (rng.choice(SPACES) if rng.random() < 0.15 else " ")
        if line.strip():
            lines.append(line.removesuffix(" ") if rng.random() < 0.8 else line)
    return lines[:count]
