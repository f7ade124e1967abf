// What Python cannot check: origins, limits and refusals. tests/e2e/test_chat_template.py compares what is rendered.

#include <string>
#include <string_view>

#include "support/expect.h"
#include "text/jinja/json.h"
#include "text/jinja/template.h"

namespace simak::text::jinja {
namespace {

using test::expect_error;

constexpr Limits kSmall{.steps = 100'000, .bytes = 1 << 20};

/// With users' text between « and ».
std::string render(std::string_view source, std::string_view variables = "{}", const Limits& limits = kSmall) {
  const Template parsed(source, "t.jinja");
  Heap heap;
  const Text text = parsed.render(heap, *read_json_object(heap, variables, "data"), limits);
  std::string shown;
  Origin origin = Origin::author;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.origin_at(i) != origin) shown += origin == Origin::author ? "«" : "»";
    origin = text.origin_at(i);
    shown += text.bytes[i];
  }
  return origin == Origin::user ? shown + "»" : shown;
}

std::string print(const std::string& expression) {
  return render("{{ " + expression + " }}", R"({"u": " aß<b ", "d": {"k\n": ["v", 1]}, "year": "%%x"})");
}

std::string repeated(std::string_view part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

TEST(Jinja, OriginsSurviveOperators) {
  EXPECT_EQ(print("'[' + u + ']' ~ u"), "[« aß<b »]« aß<b »");
  EXPECT_EQ(print("('xy' + u)[1:5]"), "y« aß»");
  EXPECT_EQ(print("('xy' + u)[::-1]"), "« b<ßa »yx");
  EXPECT_EQ(print("u[2] + ('-' + u[1]) * 2"), "«ß»-«a»-«a»");
  EXPECT_EQ(print("'(%s)' % u"), "(« aß<b »)");
  EXPECT_EQ(print("'<'|safe + u"), "<« aß&lt;b »");
}

TEST(Jinja, OriginsSurviveFiltersAndMethods) {
  EXPECT_EQ(print("(' x' + u)|trim"), "x« aß<b»");
  EXPECT_EQ(print("('x' + u)|upper"), "X« ASS<B »");
  EXPECT_EQ(print("u.split('<')|join('|')"), "« aß»|«b »");
  EXPECT_EQ(print("u.replace('<', '!')"), "« aß»!«b »");
  EXPECT_EQ(print("'a-b'|replace('-', u)"), "a« aß<b »b");
  EXPECT_EQ(print("u.join('ab')"), "a« aß<b »b");
  EXPECT_EQ(print("'({})'.format(u)"), "(« aß<b »)");
  EXPECT_EQ(print("(u + '\\n' + u)|indent(1)"), "« aß<b »\n « aß<b »");
  EXPECT_EQ(print("u|list|select('ne', ' ')|map('upper')|sort|join"), "«<ABSS»");
  EXPECT_EQ(print("strftime_now(year)"), "«%x»");
}

TEST(Jinja, OriginsSurviveSerialising) {
  EXPECT_EQ(print("d|tojson"), R"({"«k\n»": ["«v»", 1]})");
  EXPECT_EQ(print("u|tojson(ensure_ascii=true)"), R"("« a\u00df<b »")");
  EXPECT_EQ(print("d"), R"({'«k\n»': ['«v»', 1]})");
}

TEST(Jinja, OriginsSurviveMacrosAndBlocks) {
  EXPECT_EQ(
      render("{% macro m(x) %}<{{ x }}>{% endmacro %}{% set a %}[{{ m(u) }}]{% endset %}{{ a }}", R"({"u": "z"})"),
      "[<«z»>]");
}

TEST(Jinja, LongIntegersKeepTheirDigits) {
  EXPECT_EQ(render("{{ n|tojson }}", R"({"n": [18446744073709551615, -123456789012345678901234567890]})"),
            "[18446744073709551615, -123456789012345678901234567890]");
}

TEST(Jinja, RefusesWhatItLacksByNameAndLine) {
  const auto refused = [](const char* source, std::string_view cause) {
    expect_error([&] { render(source); }, ErrorCode::unsupported, cause);
  };
  refused("\n{% include 'x' %}", "t.jinja cannot be read: line 2: the tag 'include' is not supported");
  refused("{% for x in y recursive %}{% endfor %}", "'recursive'");
  refused("{# \n #}{{ 1 +\n 1|wordwrap }}", "line 3: the filter 'wordwrap' is not supported");
  refused("{{ 1 is escaped }}", "the test 'escaped'");
  refused("{{ 'a'.zfill(2) }}", "the string method 'zfill'");
  refused("{{ cycler(1) }}", "the function 'cycler'");
  refused("{{ 'f'|int(base=16) }}", "'int' with the argument 'base'");
  refused("{{ 'f'|upper(1) }}", "'upper' with 1 arguments");
  refused("{{ [].append(1) }}", "the method 'append'");
  refused("{{ 2 ** 64 }}", "64 bits");
  refused(
      "{% set n = namespace() %}{% for x in [1] %}{% macro m() %}{% endmacro %}{% set n.m = m %}{% endfor %}{{ n.m() "
      "}}",
      "calling 'm' after");
}

TEST(Jinja, ErrorsNameTheLineAndTheCause) {
  expect_error([] { render("a\n\n{{ 1 2 }}"); }, ErrorCode::bad_checkpoint, "line 3: expected '}}', but found '2'");
  expect_error([] { render("{% if 1 %}"); }, ErrorCode::bad_checkpoint, "'endif' is missing");
  expect_error([] { render("a\xFF"); }, ErrorCode::bad_checkpoint, "not valid UTF-8 at byte 1");
  expect_error([] { render("\n{{ 'a' + tone }}"); }, ErrorCode::bad_request,
               "line 2: expected a string, but found undefined 'tone'");
}

TEST(Jinja, EveryTruncatedTemplateRendersOrFailsCleanly) {
  const std::string source =
      "{%- macro m(a, b='\\u00e9\\x41') -%}{{ a[1:-1:2] ~ b|upper }}{% endmacro %}{# é #}{% raw %}{{{% endraw %}"
      "{% for k, v in {'k': (1.5e3, 2)}.items() if v is not none %}{% set t | trim %}{{ m(k) }}{% endset %}{{ t }}"
      "{% else %}{% endfor %}";
  ASSERT_EQ(render(source), "{{ÉA");
  for (std::size_t size = 0; size < source.size(); ++size) {
    try {
      render(source.substr(0, size));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::StartsWith("t.jinja"));
    }
  }
}

TEST(Jinja, AGeneratorEqualsOnlyItselfAlsoOnceItIsUsedUp) {
  const std::string used_up = "{% set g = [1, 2]|select %}{{ g|list }}";
  EXPECT_EQ(render(used_up + "{{ g == g, g == [1, 2]|select, g in [g] }}"), "[1, 2](True, False, True)");
  expect_error([&] { render(used_up + "{{ [1] < g }}"); }, ErrorCode::bad_request, "expected a number");
}

TEST(Jinja, TimeIsBounded) {
  const auto stopped = [](const char* source) {
    expect_error([&] { render(source); }, ErrorCode::bad_request, "too many steps");
  };
  stopped("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}");
  stopped("{% set s = 'a' * 100 * 200 %}{% for a in range(1000) %}{{ '' if 'b' in s }}{% endfor %}");
  stopped("{% set s = 'a' * 100 * 200 %}{% for a in range(1000) %}{{ []|sort(attribute=s) }}{% endfor %}");
  stopped("{% set pairs = [(1, 2)] * 500 %}{% for a in range(500) %}{{ dict(pairs) }}{% endfor %}");
  stopped("{{ '' * 10 ** 18 }}");
  stopped("{{ 1 ** (10 ** 18) }}");
  stopped(
      "{% set n = namespace(v=[]) %}{% for i in range(60) %}{% set n.v = [n.v, n.v] %}{% endfor %}{{ n.v == n.v }}");
}

TEST(Jinja, MemoryIsBounded) {
  const auto stopped = [](const std::string& grow) {
    const std::string source =
        "{% set n = namespace(s='aa', l=[1]) %}{% for i in range(60) %}{% set " + grow + " %}{% endfor %}";
    expect_error([&] { render(source); }, ErrorCode::bad_request, "MB of memory");
  };
  stopped("n.s = n.s + n.s");
  stopped("n.l = n.l + n.l");
  stopped("n.s = n.s.replace('a', 'a' * 1000)");
  stopped("n.s = [n.s, n.s]|tojson");
}

TEST(Jinja, RecursionIsBounded) {
  expect_error([] { render("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"); }, ErrorCode::bad_request, "recurses");
  expect_error(
      [] {
        render("{% set n = namespace(v=1) %}{% for i in range(2000) %}{% set n.v = [n.v] %}{% endfor %}{{ n.v }}");
      },
      ErrorCode::bad_request, "recurses");
  for (const char* part : {"-", "not ", "1 + ", "1 if 1 else ", "a.", "a|"}) {
    expect_error([&] { render("{{ " + repeated(part, 5000) + "a }}"); }, ErrorCode::bad_checkpoint,
                 "nested too deeply");
  }
  const std::string brackets = "{{ " + repeated("([", 5000) + repeated("])", 5000) + " }}";
  expect_error([&] { render(brackets); }, ErrorCode::bad_checkpoint, "nested too deeply");
  expect_error([] { render(repeated("{% if 1 %}", 5000)); }, ErrorCode::bad_checkpoint, "nested too deeply");
  expect_error([] { render("", repeated(R"({"a":)", 5000)); }, ErrorCode::bad_request, "data is nested more than");
}

// With no allowance but the share that grows with the input, anything worse than linear is stopped.
TEST(Jinja, CollectingAndSlicingAreLinear) {
  const std::string words = R"({"words": [)" + repeated(R"("some words",)", 4999) + R"("some words"]})";
  EXPECT_EQ(render("{% set n = namespace(s='', l=[]) %}{% for w in words %}{% set n.s = n.s + '<' + w + '>' %}"
                   "{% set n.l = n.l + [words[loop.index0:][0]] %}{% endfor %}{{ n.s|length, n.l|length }}",
                   words, {.steps = 0, .bytes = 0}),
            "(60000, 5000)");
}

}  // namespace
}  // namespace simak::text::jinja
