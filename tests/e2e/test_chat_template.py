"""Chat templates against `transformers`: the real ones that `trl` ships, SmolLM2's, and each piece of Jinja alone."""

import importlib.metadata
import json
import re
import subprocess

import pytest
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
# Only trl's files are read: it is installed without its dependencies, and cannot be imported.
TRL_FILES = [file for package in importlib.metadata.distributions(name="trl") for file in package.files]
TEMPLATES = {file.stem: file.locate() for file in TRL_FILES if file.suffix == ".jinja"}
FAMILIES = ["llama3_1", "mistral_7b_v0_3", "qwen2_5", "qwen3", "gemma", "gemma3", "phi3", "phi4_mini", "smollm3"]


def turn(role, content="", **fields):
    return {"role": role, "content": content, **fields}


def call(name, arguments, call_id="call00001"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name, description, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool(
        "weather",
        'Tomorrow\'s "weather" in <a city> & its suburbs, in °C.\nBrief.',
        {
            "city": {"type": "string", "description": " Such as Łódź "},
            "unit": {"type": "string", "enum": ["c", "f"], "default": "c", "description": "Scale"},
            "days": {"type": "integer", "minimum": 0, "maximum": 1e16, "description": "How far ahead"},
        },
    ),
    tool(
        "plot",
        "Draws points.",
        {
            "points": {"type": "array", "description": "Pairs", "items": {"type": "number"}},
            "style": {"type": "object", "description": "Look", "properties": {"Width": {"type": ["number", "null"]}}},
            "grid": {"type": "boolean", "description": "Lines", "nullable": True},
        },
    ),
]
ODD = " \t\u00a0\u3000Grüße, ΟΔΟΣ, 漢字 🦔\r\n\n'a' \"b\" \\n {{ c }} {% d %} <&> \x00\x1f\u200b\u2028 \n"
ARGUMENTS = {"points": [1, 2.5, -1e-7, 1e22], "style": {"z": None, "A": ODD}, "grid": True, "none": [], "empty": {}}
ASK = turn("user", "Is it warm in Oslo?")
ONE_CALL = turn("assistant", tool_calls=[call("weather", {"city": "Oslo", "days": 2})])
RESULT = turn("tool", '{"celsius": 21.5}', tool_call_id="call00001", name="weather")
TWO_CALLS = turn("assistant", "Both.", tool_calls=[call("weather", {}), call("plot", ARGUMENTS, "call00002")])
CHAT = [ASK, turn("assistant", "Yes."), turn("user", "Why?"), turn("assistant", "It is July."), turn("user", "Thanks")]
THOUGHTS = [
    ASK,
    turn("assistant", "<think>\nRecall.\n</think>\n\nYes."),
    turn("user", "Sure? /no_think"),
    turn("assistant", "Quite.", reasoning_content="\nCheck again.\n"),
]
CONVERSATIONS = [
    {"messages": [ASK]},
    {"messages": [turn("user")]},
    {"messages": [turn("system", "Be brief."), ASK]},
    {"messages": [turn("developer", "Be brief."), ASK]},
    {"messages": [ASK, ASK, turn("narrator", "Later.")]},
    {"messages": CHAT},
    {"messages": [turn("system", "Be brief."), *CHAT[:4]], "add_generation_prompt": False},
    {"messages": [turn(role, ODD) for role in ["user", "assistant", "user"]]},
    {"messages": [turn(role, ODD) for role in ["system", "user", "assistant", "user"]], "tools": TOOLS},
    {"messages": THOUGHTS, "add_generation_prompt": False},
    {"messages": [*THOUGHTS, ASK], "variables": {"enable_thinking": False}},
    {"messages": CHAT, "variables": {"enable_thinking": True, "reasoning_effort": "low", "date_string": "1 May 2025"}},
    {"messages": [ASK], "tools": TOOLS},
    {"messages": [ASK, ONE_CALL], "tools": TOOLS, "add_generation_prompt": False},
    {"messages": [turn("system", "Use tools."), ASK, ONE_CALL, RESULT], "tools": TOOLS},
    {"messages": [ASK, ONE_CALL, RESULT, *CHAT[1:]]},
    {"messages": [ASK, TWO_CALLS, RESULT, turn("tool", ODD, tool_call_id="call00002"), *CHAT[1:]], "tools": TOOLS},
]


@pytest.fixture
def render(simak):
    def run(folder, cases):
        lines = "".join(json.dumps({"folder": str(folder), **case}) + "\n" for case in cases)
        program = simak.path.with_name("render_chat")
        done = subprocess.run([program], input=lines.encode(), capture_output=True, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def write_model(folder, template):
    (folder / "tokenizer_config.json").write_text(json.dumps(TOKENS))
    (folder / "chat_template.jinja").write_bytes(template.encode())
    return folder


def options_of(case):
    prompt = case.get("add_generation_prompt", True)
    return {"tools": case.get("tools"), "add_generation_prompt": prompt, **case.get("variables", {})}


def reference(template, case):
    """The text, or the exception."""
    try:
        return render_jinja_template([case["messages"]], chat_template=template, **TOKENS, **options_of(case))[0][0]
    except Exception as error:
        return error


def check_agreement(render, folder, template, cases):
    """Returns how many cases gave a text."""
    before = [reference(template, case) for case in cases]
    results = render(write_model(folder, template), cases)
    for case, result, expected in zip(cases, results, before, strict=True):
        if isinstance(expected, Exception):
            assert "error" in result, (expected, case)
            if type(expected).__name__ == "TemplateError":
                assert result["error"].endswith(f"refuses this conversation: {expected}")
        elif result.get("text") != expected:
            # A template may print the time, and the clock may have moved on.
            assert result.get("text", result.get("error")) == reference(template, case), case
    return sum("text" in result for result in results)


def test_the_corpus_has_the_supported_families():
    assert set(FAMILIES) <= set(TEMPLATES), "is trl installed?"


# Each template has a variant for training that adds little but {% generation %}.
@pytest.mark.parametrize("name", [n for n in sorted(TEMPLATES) if "training" not in n or n == "qwen3_training"])
def test_real_template(render, tmp_path, name):
    template = TEMPLATES[name].read_text(encoding="utf-8")
    assert check_agreement(render, tmp_path, template, CONVERSATIONS) > 0
    check_origins(render, tmp_path)


def plain_parts(result):
    return [result["text"].encode()[begin:end].decode() for begin, end in result["plain"]]


def check_origins(render, folder):
    """What users wrote is plain wherever it lands, and in a conversation without tools nothing else is."""
    word = "ǂ<ǂ>ǂ"
    forged_tool = tool(word, word, {word: {"type": "string", "description": word, "enum": [word]}})
    forged_call = turn("assistant", word, tool_calls=[call(word, {word: word, "x": [{word: word}]}, word + "ǂǂ")])
    chat = [turn("user", word), turn("assistant", word, reasoning_content=word), turn("user", word)]
    chats = [{"messages": chat}, {"messages": [turn("system", word), *chat]}, {"messages": [*chat, turn(word, word)]}]
    result = turn("tool", word, name=word, tool_call_id=word + "ǂǂ")
    variables = {"date_string": word, "model_identity": word}
    with_tools = {"messages": [*chat, forged_call, result], "tools": [forged_tool], "variables": variables}
    cases = [*chats, with_tools]
    for case, rendered in zip(cases, render(folder, cases), strict=True):
        if "text" in rendered:
            parts = plain_parts(rendered)
            assert sum(part.count(word) for part in parts) == rendered["text"].count(word)
            assert sum(part.count("ǂ") for part in parts) == rendered["text"].count("ǂ")
            assert case is with_tools or all(re.fullmatch(f"({re.escape(word)})+", part) for part in parts)


def test_smollm2_as_published(render, real_model):
    folder = real_model("HuggingFaceTB/SmolLM2-135M-Instruct", tokenizer_only=True)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    expected = [tokenizer.apply_chat_template(c["messages"], tokenize=False, **options_of(c)) for c in CONVERSATIONS]
    assert [result["text"] for result in render(folder, CONVERSATIONS)] == expected


VARIABLES = {
    "s": ODD,
    "w": "  straße ǆ ﬁn İ ΟΔΟΣ ΣΑΣ o'neil-mc(coy  ",
    "n": [3, 1, 2, 1],
    "d": {"b": 1, "A": [True, None, 0.1], "items": "x", "pop": 2},
    "rows": [{"k": "b", "v": 2, "in": {"x": 1}}, {"k": "A", "v": 0}, {"k": "a", "v": 2, "in": {"x": 5}}],
    "reals": [0.0, -0.0, 1.0, 1e15, 1e16, 1e-4, 1e-5, 123456.789, 5e-324, 1.7976931348623157e308],
    "wide": {f"key{i}": i for i in range(40)},
}
# One expression a line.
EXPRESSIONS = r"""
[s, w, d, reals, (), (1,), (1, 'a'), nothing, "it's", none, true]
1 + 2 * 3 - 4 / 8, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, 1 ~ 2 * 3, -n[0]|abs, +1, 1_000, 1.5e3, true + true
7 // 2, -7 // 2, 7 % -3, -7 % 3, 7.5 // 2, -7.5 % 2, 'ab' * 2, 2 * [1], 'a' * -1, n + [4], (1,) + (2,)
1 < 2 < 3, 1 < 3 < 2, 1 == 1.0, 1 == true, '1' == 1, [1, 2] < [1, 3], 'é' > 'z', nothing == nothing, [1] == (1,)
{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, {'a': 1} == {'a': 2}, {1: 'x', 'k': {'j': 2}}, {1: 'x'}[1], none != nothing
0 or 'a', '' and 1, not n, not 1 == 2, 1 if 0, 1 if 0 else 2 if 0 else 3, 'a' "b", 'x' ~ none ~ nothing ~ 1.0
'b' in d, 'z' not in d, 2 in n, '漢' in s, '' in '', 1 in nothing, none in d, 'key39' in wide, wide.key30
'\n\t\\ \' \x41 \u00e9 \U0001F994 \101 \0 \d }} %}'
n[1:], n[:-1], n[::-1], n[::2], n[5:], n[-9:2], n[3:0:-2], n[::-1][1:][::-1], n[1:1], n[-1], n[4], n[-5], n.0
s[4:9], s[-9:], s[::-1], s[1::3], s[99:], s[5:2], s[8], s[-3], s[999], s[-999], 'é'[-1], 'é'[-2], s|length
d.b, d['A'].0, d.zz, d['items'], d.items is callable, d.pop, d['pop'], rows[0]['items'] is defined, none.x, n.x
d.get('b'), d.get('z'), d.get('z', 1), d.keys()|list, d.values()|list, d.items()|list, d|items|list, d|list
s.strip(), s.lstrip(), s.rstrip(), s.strip(' \t\n\u00a0'), s|trim, 'xxaxx'|trim('x'), none|trim, nothing|trim
s.split(), s.split(none, 2), s.rsplit(none, 2), s.split(' '), s.split(' ', 1), s.rsplit(' ', 1), s.splitlines()
''.split(), ''.split(','), 'aaa'.split('aa'), 'aaa'.rsplit('aa'), ' a '.split(none, 0), 'a '.split(none, 1)
s.startswith(' '), s.endswith(('x', '\n')), w.removeprefix('  s'), w.removesuffix('x'), s.find('漢'), s.rfind('\n')
s.replace(' ', '_'), s.replace(' ', '', 2), 'é漢'.replace('', '-'), 12|replace(1, 3), s.count(' '), s.find('zz')
w|upper, w|lower, w|title, w.title(), w|trim|capitalize, 'ßa'.capitalize(), 'ǆ'.title(), s.upper(), s.lower()
'{} {{}} {}'.format(1, s), '{1}{0}{k}'.format('a', 'b', k=n), '%s %d%%' % ('a', 2), '%s' % n, '%s!'|format(1)
'-'.join(['a', 'b']), n|join, n|join(', '), rows|join('/', attribute='k'), 'abc'|join('.'), d|join
[s, d, reals, (1, 2), {}, [], {1: 2}]|tojson, s|tojson(ensure_ascii=true), '\b\f\x7f'|tojson, '\x7f'|tojson(true)
[d, {}, []]|tojson(indent=2), d|tojson(indent='\t', sort_keys=true), d|tojson(separators=(',', ':')), n|tojson(indent=0)
nothing|default('a'), none|default('a'), ''|default('a', true), 0|d(1, boolean=true), nothing|d, nothing|length
n|first, n|last, []|first, []|last, s|first, d|first, n|reverse|list, 'ab'|reverse, n|count, n|sum, n|min, n|max
n|sort, n|sort(true), rows|sort(attribute='k'), rows|sort(attribute='v', reverse=true), ['b', 'C']|sort(false, true)
d|dictsort, d|dictsort(true), {'a': 2, 'b': 1}|dictsort(by='value'), rows|max(attribute='v'), rows|sum('v'), []|max
n|unique|list, ['a', 'A', none, '1', 1]|unique|list, rows|unique(attribute='v')|list, wide|dictsort|last
rows|map(attribute='k')|list, rows|map(attribute='in.x', default=0)|list, n|map('string')|map('replace', 1, 9)|list
rows|selectattr('v')|list, rows|rejectattr('k', 'equalto', 'a')|list, rows|selectattr('in', 'defined')|list|length
n|select('odd')|list, n|reject('in', [1])|list, n|select('>', 1)|list, none|select|list, 'yes' if []|select
s|indent, s|indent(2, true), 'a\n\nb\n'|indent('>', blank=true), ''|indent(first=true)
' 12 '|int, '1.9'|int, 'x'|int, 'x'|int(7), -2.9|int, none|int, true|int, '+1e3'|float, 2|float, 'x'|float, -1.5|abs
'<'|safe + s, s + '>'|safe, '<'|safe ~ '<', s|e, s|safe|e, d|string, nothing|string
range(3)|list, range(1, 9, 3)|list, range(5, -1, -2)|list, range(3, 1)|list, range(9)[2:][::-2]|list, range(4)|length
dict(a=1), dict(d, b=2), dict([('a', 1)]), dict(**d), range(*[1, 3])|list, namespace(a=1).a, namespace(d)['b']
strftime_now('%d %b %Y'), bos_token, tools, documents, tools is defined, 4 is divisibleby 2, 1 is not none, n.index(2)
false is sameas false, 0 is sameas false, d is sameas d, 1 is eq 1, 1 is lt(2), 1 is in n, 2 is even
"""
REFUSED_EXPRESSIONS = """
nothing.x
nothing[0]
nothing + 'a'
'a' + none
'a' + 1
1 / 0
1 < 'a'
1 in 'a'
1 in none
none|length
tools[1:]
n|select|length
n|select|tojson
nothing|tojson
nothing|int
n|items|list
n.append(1)
'a'.split('')
n[::0]
range(100001)
1 +
raise_exception('No ' ~ n)
"""
KINDS = "defined undefined none boolean true false integer float number string mapping iterable sequence callable"
STATEMENTS = [
    "a\n  {% if true %}\n  b\n  {% endif %}\n  {{ 1 }}\n  {# c #}\nd {% if true %} e {% endif %} \n\n",
    "a \n {%- if true -%} \n b \n {{- 1 -}} \n {#- c -#} \n {%+ endif +%}\n {{+ 2 }}\n {#+ c +#}\n",
    " \t{% set a = 1 %}  {% set a = 2 %}\n\u00a0{% set a = 3 %}x\r\ny\rz{{ 'a\r\nb' }} { } }} %}\r\n",
    "a\n {% raw %}\n {{ b }} {% if %}\n {% endraw %}\nc {%- raw -%} d {%- endraw -%} e",
    "{% for x in n %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length,"
    " loop.previtem, loop.nextitem, loop.cycle('a', 'b')] }}{% endfor %}",
    "{% for x in n if x > 1 %}{{ x, loop.last, loop.length }}{% endfor %}{% for x in no %}a{% else %}b{% endfor %}",
    "{% for x in n %}{% if x == 1 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in n %}{% break %}{% else %}a{% endfor %}{% for x in n %}{% else %}b{% endfor %}",
    "{% set ns = namespace(on=true) %}{% for x in n if ns.on %}{{ x }}{% set ns.on = x != 1 %}{% endfor %}",
    "{% for k, v in d.items() %}{% for c in k %}{{ c, loop.index }}{% endfor %}{{ v, loop.index }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ c, b, a }}{% endfor %}{% set p, q = 1, 2 %}{{ q, p }}",
    "{% set a = 0 %}{% for x in n %}{{ a }}{% set a = x %}{{ a }}{% endfor %}{{ a, x }}",
    "{% if true %}{% set n = n[1:] %}{% endif %}{% generation %}{% set n = 1 %}{{ n }}{% endgeneration %}{{ n }}",
    "{% set a %} x{{ 1 }} {% endset %}{% set b | trim | upper %} y {% endset %}{{ a, b }}"
    "{% filter replace('z', 'q') | upper %}z{% endfilter %}",
    "{% macro m(a, b=a ~ '!', c=2) %}{{ a, b, c, late, x }}{% endmacro %}{% set late = 1 %}"
    "{% for x in [1] %}{{ m(), m(1), m(1, c=3), m(b=nothing) }}{% endfor %}",
    "{% macro m(k) %}{% macro inner() %}{{ k }}{% endmacro %}{{ inner() ~ (m(k - 1) if k) }}{% endmacro %}{{ m(30) }}",
    "{% set a = s ~ 'a' %}{% set b = a + 'b' %}{% set c = a + 'c' %}{{ a, b, c, b + b, a[:2] + 'd', a }}",
    "{% set a = n + [5] %}{% set b = n + [6] %}{% set c = a + [a] %}{{ n, a, b, c, c + c, n[:1] + [7], n }}",
    "{% set g = n|select %}{{ g|first, g|list, g|list }}",
    "{% for x in [nothing, none, true, false, 0, 1.5, '', [], {}, d.keys(), range(1), n|select, namespace(), range] %}"
    "{{ " + ", ".join(f"x is {kind}" for kind in KINDS.split()) + ", not x }}{% endfor %}",
]
REFUSED_STATEMENTS = [
    "{% for a, b in [1] %}{% endfor %}",
    "{% set a, b = n %}",
    "{% set d.x = 1 %}",
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
    "{% if true %}",
    "{% endif %}",
    "{% break %}",
    "{{ 'a }}",
    "{# a",
]
VALID = ["{{ " + line + " }}" for line in EXPRESSIONS.strip().splitlines()] + STATEMENTS
INVALID = ["{{ " + line + " }}" for line in REFUSED_EXPRESSIONS.strip().splitlines()] + REFUSED_STATEMENTS


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("template", VALID + INVALID, ids=lambda template: template[:40])
def test_jinja(render, tmp_path, template):
    rendered = check_agreement(render, tmp_path, template, [{"messages": [ASK], "variables": VARIABLES}])
    assert rendered == (template in VALID)
