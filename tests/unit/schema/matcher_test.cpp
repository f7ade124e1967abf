#include "schema/matcher.h"

#include <fmt/format.h>

#include <random>
#include <thread>

#include "support/expect.h"

namespace simak::schema {
namespace {

using Texts = std::vector<std::string>;
using test::expect_error;

constexpr Token kEnd = 256;
constexpr Token kBlank = 257;

/// Token b is the byte b, unless that is `missing`. The end token, one that adds nothing and `longer` follow.
Texts make_tokens(const Texts& longer = {}, std::string_view missing = "") {
  Texts tokens(kBlank + 1);
  for (int byte = 0; byte < 256; ++byte) {
    if (!missing.contains(byte)) tokens[byte].assign(1, byte);
  }
  tokens.append_range(longer);
  return tokens;
}

std::shared_ptr<const Lexicon> make_lexicon(const Texts& tokens = make_tokens()) {
  return std::make_shared<Lexicon>(tokens, std::array{kEnd});
}

bool allows(const Matcher& matcher, Token token) { return ((*matcher.allowed())[token / 64] >> token % 64 & 1) != 0; }

bool is_stuck(const Matcher& matcher) {
  return std::ranges::all_of(*matcher.allowed(), [](std::uint64_t word) { return word == 0; });
}

Matcher after(Matcher matcher, std::string_view text) {
  for (const unsigned char byte : text) matcher.accept(byte);
  return matcher;
}

void expect_language(std::string_view schema, const Texts& good, const Texts& bad, const Frame& frame = {}) {
  const Matcher start(make_lexicon(), schema, frame);
  for (const std::string& text : good) EXPECT_TRUE(allows(after(start, text), kEnd)) << schema << " refuses " << text;
  for (const std::string& text : bad) EXPECT_FALSE(allows(after(start, text), kEnd)) << schema << " takes " << text;
}

void expect_refusal(std::string_view schema, ErrorCode code, std::string_view cause) {
  expect_error([&] { Matcher(make_lexicon(), schema); }, code, cause);
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

TEST(Matcher, TakesAnyJson) {
  expect_language("{}", {"null", "-0.5e+10", "[]", R"({"a": [1, true], "b":{}})", R"("\u00e9\ud83d\ude00\/\n é😀")"},
                  {"", "01", "1.", "+1", "[1,]", "{1:2}", R"({"a"})", R"("\ud83d")", R"("\ude00")", R"("\x")", "\"\n\"",
                   "\"\xC3\"", "\"\xC0\x80\"", "\"\xED\xA0\x80\"", "\"\xF4\x90\x80\x80\""});
}

TEST(Matcher, BoundsWhiteSpace) {
  const std::string_view schema = R"({"type": "object"})";
  expect_language(schema, {" {}", "\n{ }", "{\n    \"a\": [\n        1,\n\t\t2\n    ]\n}"},
                  {"  {}", "{} ", "{}\n", "{  }", "{\n\n}", "{\n" + std::string(9, ' ') + "}"});
}

TEST(Matcher, FollowsProperties) {
  const std::string properties = R"("properties": {"a": {"type": "null"}, "ab": {"const": 1}, "é": {"const": 2}})";
  expect_language("{" + properties + R"(, "required": ["ab"]})", {R"({"ab":1})", R"({"a":null,"ab":1,"é":2})"},
                  {"{}", R"({"a":null})", R"({"é":2})", R"({"ab":1,"ab":1})", R"({"ab":1,"c":1})"});
  expect_language("{" + properties + R"(, "additionalProperties": {"type": "boolean"}})",
                  {R"({"ab":1,"abc":true,"":false})"}, {R"({"a":true})", R"({"\u0061":true})", R"({"\u00e9":true})"});
  expect_language(R"({"propertyNames": {"pattern": "^x"}, "minProperties": 1, "maxProperties": 2})",
                  {R"({"x":1})", R"({"x":1,"xy":2})"}, {"{}", R"({"y":1})", R"({"x":1,"xy":2,"xz":3})"});
}

TEST(Matcher, CountsItemsAndCharacters) {
  expect_language(R"({"prefixItems": [{"type": "null"}], "items": {"const": 1}, "minItems": 2, "maxItems": 3})",
                  {"[null,1]", "[null, 1, 1]"}, {"[]", "[null]", "[1,1]", "[null,1,1,1]"});
  expect_language(R"({"minLength": 2, "maxLength": 3})", {R"("é😀")", R"("\ud83d\ude00\n\\")"},
                  {R"("😀")", R"("\ud83d\ude00")", R"("abcd")"});
}

TEST(Matcher, KeepsNumbersInRange) {
  const Matcher integers(make_lexicon(), R"({"type":"integer","exclusiveMinimum":-105,"maximum":98.5,"multipleOf":7})");
  const Matcher reals(make_lexicon(), R"({"type": "number", "minimum": -10.25, "exclusiveMaximum": 1.5})");
  for (int i = -1200; i < 1200; ++i) {
    EXPECT_EQ(allows(after(integers, std::to_string(i)), kEnd), i > -105 && i <= 98 && i % 7 == 0) << i;
    EXPECT_EQ(allows(after(reals, fmt::format("{}", i / 100.0)), kEnd), i >= -1025 && i < 150) << i;
  }
  // The longer texts read as the bounds themselves.
  expect_language(R"({"exclusiveMinimum": 0.1, "exclusiveMaximum": 1})", {"0.1000000000000001", "0.9999999999999999"},
                  {"0.1", "0.10000000000000001", "0.99999999999999999", "1.0"});
  expect_language(R"({"maximum": 9007199254740993, "type": "integer"})", {"9007199254740993"}, {"9007199254740994"});
}

TEST(Matcher, SearchesForPatterns) {
  expect_language(R"({"pattern": "b+c"})", {R"("bc")", R"("é abbc!")"}, {R"("b c")"});
  expect_language(R"({"pattern": "^a|[α-ω\"]{2}$"})", {R"("ab")", R"("xβ\"")"}, {R"("ba")", R"("ββx")"});
  expect_language(R"({"pattern": "^\\W[^\\d]\\S$"})", {R"("-xé")"}, {R"("éxx")", R"("-٣x")", "\"-x\u00A0\""});
  expect_language(R"({"pattern": "^(ab)*$", "minLength": 3, "maxLength": 5})", {R"("abab")"},
                  {R"("ab")", R"("ababab")"});
  expect_language(R"({"format": "date"})", {R"("2024-02-29")", R"("2000-02-29")"},
                  {R"("2100-02-29")", R"("2024-04-31")"});
  expect_language(R"({"format": "uri", "pattern": "^s3://"})", {R"("s3://a")"}, {R"("http://a")"});
}

TEST(Matcher, MergesSchemas) {
  expect_language(R"({"$ref": "#/definitions/a%20b", "maximum": 5, "anyOf": [{"enum": [1, 4, 9, "x"]}, {"const": 3}],
                      "definitions": {"a b": {"allOf": [{"type": "integer"}, {"minimum": 2}]}}})",
                  {"3", "4"}, {"1", "2", "9", R"("x")"});
}

TEST(Matcher, StopsNestingWhereItCanStillFinish) {
  const Matcher pairs(make_lexicon(),
                      R"({"type": "array", "items": {"type": "array", "minItems": 1, "items": {"$ref": "#"}}})");
  EXPECT_TRUE(allows(after(pairs, repeated("[", 63) + repeated("]", 63)), kEnd));
  EXPECT_FALSE(allows(after(pairs, repeated("[", 63)), '['));
}

TEST(Matcher, StandsInAFrame) {
  expect_language(R"({"type": "integer"})", {"a<<x>\n\n(1)", "<x>(1)"},
                  {"(1)", "<x>", "<x>(1", "<x>a<x>(1)", "<x>(1) "}, {"<x>", "(", ")"});
}

TEST(Matcher, IgnoresBlankTokensAndStopsAfterWrongOnes) {
  Matcher matcher(make_lexicon(), "{}");
  EXPECT_FALSE(allows(matcher, kBlank));
  matcher.accept(kBlank);
  EXPECT_TRUE(allows(matcher, '['));
  EXPECT_TRUE(is_stuck(after(matcher, "x1")));
}

TEST(Matcher, DoesWithoutBytesThatTheVocabularyLacks) {
  const auto lexicon = make_lexicon(make_tokens({}, "{}\\\n"));
  const Matcher words(lexicon, R"({"enum": ["a{", "b"]})");
  EXPECT_FALSE(allows(after(words, "\""), 'a'));
  EXPECT_TRUE(allows(after(words, "\""), 'b'));
  expect_error([&] { Matcher(lexicon, R"({"type": "object"})"); }, ErrorCode::unsupported, R"(the character "{")");
  expect_error([&] { Matcher(lexicon, "{}", {.after = "\n"}); }, ErrorCode::unsupported, R"(the character "\n")");
}

TEST(Matcher, RefusesWhatItCannotFollow) {
  constexpr ErrorCode kCode = ErrorCode::unsupported;
  expect_refusal(R"({"items": {"not": {}}})", kCode, R"(#/items: the keyword "not")");
  expect_refusal(R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", kCode, "oneOf");
  expect_refusal(R"({"oneOf": [{"const": {"a": 1, "b": 2}}, {"const": {"b": 2, "a": 1}}]})", kCode, "oneOf");
  expect_refusal(R"({"pattern": "(a)\\1"})", kCode, "#/pattern: the escape \\1");
  expect_refusal(R"({"pattern": "a{1001}"})", kCode, "above 1000");
  expect_refusal(R"({"pattern": "a[ab]{30}$"})", kCode, "too complex");
  expect_refusal(R"({"pattern": "((a{999}){999}){999}"})", kCode, "too complex");
  expect_refusal(R"({"allOf": [)" + repeated(R"({"anyOf": [{}, {}]}, )", 9) + "{}]}", kCode, "256 alternatives");
  std::string notes;
  for (int i = 0; i < 100; ++i) notes += fmt::format(R"("x-{}": 0, )", i);
  expect_refusal("{" + notes + R"("type": "null"})", kCode, "100 keywords");
  // Two long constants that differ at their ends are compared for each pair of branches.
  const std::string zeros = R"({"const": [)" + repeated("0,", 9999);
  expect_refusal(R"({"allOf": [)" + zeros + "1]}, " + zeros + R"(2]}], "oneOf": [)" + repeated("{},", 255) + "{}]}",
                 kCode, "too complex");
  expect_refusal(repeated(" ", 1 << 17) + "{}", kCode, "limit");
}

TEST(Matcher, RefusesMalformedAndEmptySchemas) {
  constexpr ErrorCode kCode = ErrorCode::bad_request;
  expect_refusal("{", kCode, "not valid JSON");
  expect_refusal("[]", kCode, "must be an object");
  expect_refusal(R"({"type": "text"})", kCode, "not a type");
  expect_refusal(R"({"maxItems": -1})", kCode, "maxItems");
  expect_refusal(R"({"pattern": "(a"})", kCode, "parentheses");
  expect_refusal(R"({"$ref": "#/$defs/a"})", kCode, "nothing at #/$defs/a");
  expect_refusal(R"({"anyOf": [{"$ref": "#"}]})", kCode, "cycle");
  expect_refusal("false", kCode, "accepts no value");
  expect_refusal(R"({"type": "array", "minItems": 1, "items": {"$ref": "#"}})", kCode, "accepts no value");
}

TEST(Matcher, KeepsItsPlaceWhenItsMemoryIsReused) {
  const Matcher early = after({make_lexicon(), R"({"items": {"minLength": 40000, "maxLength": 40001}})"}, "[\"a");
  // Each character is a new state. Two threads share them.
  const auto finish = [&] {
    const Matcher late = after(early, std::string(39998, 'a'));
    EXPECT_FALSE(allows(late, '"'));
    EXPECT_TRUE(allows(after(late, "a\"]"), kEnd));
  };
  const std::jthread other(finish);
  finish();
}

TEST(Matcher, AllowsOnlyShorterTokensWhereVeryManyPatternsOverlap) {
  constexpr std::string_view kLetters = "abcdefghijklmnop";
  Texts words;
  std::string patterns;
  for (int word = 0; word < 16 * 16 * 16; ++word) {
    words.push_back({kLetters[word / 256], kLetters[word / 16 % 16], kLetters[word % 16], 'z'});
    if (word < 250)
      patterns += fmt::format(R"({{"type": "string", "pattern": "^[a-z]*{}$"}},)", words.back().substr(1, 2));
  }
  const auto lexicon = make_lexicon(make_tokens(words));
  const Token last = kBlank + std::ssize(words);
  const Matcher crowded = after({lexicon, R"({"anyOf": [)" + patterns + "false]}"}, "\"");
  EXPECT_FALSE(allows(crowded, last));
  EXPECT_TRUE(allows(crowded, 'p'));
  EXPECT_TRUE(allows(after(crowded, "pppzab\""), kEnd));
  const std::string few = patterns.substr(0, patterns.find("},", 300) + 2);
  EXPECT_TRUE(allows(after({lexicon, R"({"anyOf": [)" + few + "false]}"}, "\""), last));
}

TEST(Matcher, MasksAgreeWithSingleBytesAndNeverRunOut) {
  const Texts tokens = make_tokens(
      {"ab",  "ab",   "abab",     "é",    "aé",  "é\xE2\x82", "\xAC\"",   "\xA9x",  "😀",  "\",",
       "\":", "x\"}", "xyz\",\"", "{\"",  " \"", "\\n",       "a\\u00e9", "\\ud83", "12",  "1,",
       "0]",  "]]",   "true",     "\n  ", ">[",  "a\n",       "\"\"",     "[\"",    "20-", std::string(40, 'a')});
  const auto lexicon = make_lexicon(tokens);
  std::mt19937 random(1);
  for (const std::string_view schema : {
           "{}",
           R"({"type": "array", "items": {"type": "string", "minLength": 2, "maxLength": 4}})",
           R"({"anyOf": [{"type": "string", "maxLength": 45}, {"type": "string", "maxLength": 120}]})",
           R"({"type": "string", "pattern": "^(ab)*é", "minLength": 4, "maxLength": 9})",
           R"({"type": "object", "properties": {"ab": {"minimum": 12}}, "additionalProperties": {"format": "date"}})",
       }) {
    for (int walk = 0; walk < 6; ++walk) {
      Matcher matcher(lexicon, schema, {walk == 0 ? ">" : ""});
      for (int length = 0; length < 25; ++length) {
        std::vector<Token> allowed;
        for (Token token = 0; token < std::ssize(tokens); ++token) {
          if (tokens[token].empty()) continue;
          const bool alive = !is_stuck(after(matcher, tokens[token]));
          ASSERT_EQ(allows(matcher, token), alive) << schema << ", token " << token;
          if (alive) allowed.insert(allowed.end(), token > kBlank ? 10 : 1, token);
        }
        if (allowed.empty()) {
          ASSERT_TRUE(allows(matcher, kEnd)) << schema;
          break;
        }
        matcher.accept(allowed[random() % allowed.size()]);
      }
    }
  }
}

}  // namespace
}  // namespace simak::schema
