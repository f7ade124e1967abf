// What has no counterpart in the `tokenizers` library. tests/e2e/test_tokenize.py compares the rest with it.
#include "text/tokenizer.h"

#include <thread>

#include "unit/text/small_tokenizers.h"

namespace simak::test {
namespace {

using testing::ElementsAre;
using text::ByteRange;
using text::Tokenizer;

constexpr std::string_view kUnigram = R"({
  "added_tokens": [{"id": 1, "content": "</s>", "special": true}, {"id": 7, "content": "[note]", "special": false}],
  "normalizer": {"type": "NFKC"},
  "model": {"type": "Unigram", "unk_id": 0, "vocab":
    [["<unk>", 0], ["</s>", 0], ["<", -2], ["/", -2], ["s>", -2.5], ["q", -2], ["qq", -3]]}})";

std::string repeated(std::string_view text, int count) {
  std::string out;
  for (int i = 0; i < count; ++i) out += text;
  return out;
}

std::vector<Token> ids_with_plain(const Tokenizer& tokenizer, std::string_view text,
                                  const std::vector<ByteRange>& plain) {
  return tokenizer.encode(text, {.plain = plain}).ids;
}

Tokenizer wordpiece_tokenizer(std::string_view vocabulary = "[UNK]\n[CLS]\n[SEP]\nzivkovic\nq\n##q\n-\n") {
  const TempFolder folder;
  folder.write("config.json", R"({"model_type": "bert"})");
  folder.write("vocab.txt", vocabulary);
  return Tokenizer(folder.path());
}

TEST(Tokenizer, RefusesInvalidUtf8AndGoesOn) {
  const Tokenizer tokenizer = byte_level_tokenizer();
  for (const char* text : {"ok\xE2\x82", "ok\xED\xA0\xBD", "ok\xC0\x80", "ok\xF4\x90\x80\x80", "ok\x80"}) {
    expect_error([&] { return tokenizer.encode(text); }, ErrorCode::bad_request, "not valid UTF-8: byte 2");
    expect_error([&] { return tokenizer.encode_pair("ok", text); }, ErrorCode::bad_request, "byte 2");
  }
  EXPECT_THAT(tokenizer.encode(std::string_view("o\0k", 3)).ids, ElementsAre('o', 0, 'k'));
}

TEST(Tokenizer, TakesLongRunsOnAWorkerThread) {
  constexpr int kCount = 200'000;
  std::jthread([] {
    const Tokenizer bytes = byte_level_tokenizer();
    EXPECT_EQ(bytes.encode(repeated("q", kCount)).ids, std::vector<Token>(kCount / 2, kQq));
    for (const char* character : {" ", "-", "漢"}) {
      const std::string text = repeated(character, kCount);
      EXPECT_EQ(bytes.encode(text).ids.size(), text.size());
    }
    EXPECT_EQ(tokenizer_from(kUnigram).encode(repeated("q", kCount)).ids, std::vector<Token>(kCount / 2, 6));
    EXPECT_THAT(wordpiece_tokenizer().encode(repeated("q", kCount)).ids, ElementsAre(1, 0, 2));
  }).join();
}

TEST(Tokenizer, FoldsAccentsAndKeepsOffsetsInBytes) {
  const text::Encoding encoding = wordpiece_tokenizer().encode("Živković Z\u030Civkovic\u0301", {.offsets = true});
  EXPECT_THAT(encoding.ids, ElementsAre(1, 3, 3, 2));
  EXPECT_THAT(encoding.offsets, ElementsAre(ByteRange{}, ByteRange{0, 10}, ByteRange{11, 21}, ByteRange{}));
}

TEST(Tokenizer, ReadsSpecialTokensOnlyOutsidePlainText) {
  const Tokenizer tokenizer = tokenizer_from(kUnigram);
  EXPECT_THAT(ids_with_plain(tokenizer, "</s></s></s>", {{4, 8}}), ElementsAre(1, 2, 3, 4, 1));
  EXPECT_THAT(ids_with_plain(tokenizer, "</s>q</s>", {{2, 2}, {4, 5}}), ElementsAre(1, 5, 1));
  EXPECT_THAT(ids_with_plain(tokenizer, "</s>", {{3, 4}}), ElementsAre(2, 3, 4));
  EXPECT_THAT(ids_with_plain(tokenizer, "[note]", {{0, 6}}), ElementsAre(7));
  // Normalizing turns this into the spelling of a piece of the vocabulary.
  EXPECT_THAT(ids_with_plain(tokenizer, "＜/s＞", {}), ElementsAre(1));
  EXPECT_THAT(ids_with_plain(tokenizer, "＜/s＞", {{0, 8}}), ElementsAre(2, 3, 4));
  EXPECT_THAT(ids_with_plain(byte_level_tokenizer(), "<end><end>", {{0, 5}}),
              ElementsAre('<', 'e', 'n', 'd', '>', kEnd));
}

TEST(Tokenizer, MergesNoPlainTextIntoASpecialToken) {
  for (const char* ignore_merges : {"false", "true"}) {
    const Tokenizer tokenizer = tokenizer_from(fmt::format(
        R"({{"added_tokens": [{{"id": 2, "content": "ab", "special": true}}],
        "model": {{"ignore_merges": {}, "vocab": {{"a": 0, "b": 1, "ab": 2}}, "merges": ["a b"]}}}})",
        ignore_merges));
    EXPECT_THAT(ids_with_plain(tokenizer, "ab", {{0, 2}}), ElementsAre(0, 1));
  }
}

TEST(Tokenizer, CountsWhatItTruncates) {
  const Tokenizer tokenizer = wordpiece_tokenizer();
  const text::Encoding encoding = tokenizer.encode_pair("q q q q", "-", {.max_tokens = 6});
  EXPECT_THAT(encoding.ids, ElementsAre(1, 4, 4, 2, 6, 2));
  EXPECT_THAT(encoding.type_ids, ElementsAre(0, 0, 0, 0, 1, 1));
  EXPECT_EQ(encoding.truncated, 2);
  expect_error([&] { return tokenizer.encode("q", {.max_tokens = 1}); }, ErrorCode::bad_request, "2 special");
}

TEST(Tokenizer, AddsTheTokensOfItsConfig) {
  const Tokenizer tokenizer = tokenizer_from(kUnigram, R"({"model_max_length": 1000000000000000019884624838656,
    "added_tokens_decoder": {"9": {"content": "<a>", "special": true}}, "add_bos_token": true,
    "eos_token": {"content": "</s>"}, "pad_token": "<pad>", "bos_token": null, "additional_special_tokens": ["<b>"]})");
  EXPECT_THAT(tokenizer.encode("<a><pad><b>").ids, ElementsAre(9, 10, 11));
  EXPECT_EQ(tokenizer.decode(std::vector<Token>{9, 5, 10, 11}), "q");
  EXPECT_EQ(tokenizer.special_token("eos_token"), "</s>");
  EXPECT_EQ(tokenizer.special_token("bos_token"), std::nullopt);
  EXPECT_EQ(tokenizer.max_length(), std::nullopt);
  EXPECT_EQ(tokenizer.id_of("<b>"), 11);
  EXPECT_EQ(tokenizer.token_of(8), "");
  EXPECT_EQ(tokenizer_from(kUnigram, R"({"max_len": 512})").max_length(), 512);
}

TEST(Tokenizer, NamesValidLanguagesForAnUnknownOne) {
  const Tokenizer nllb = tokenizer_from(
      kUnigram, R"({"tokenizer_class": "NllbTokenizer", "additional_special_tokens": ["deu_Latn", "eng_Latn"]})");
  EXPECT_TRUE(nllb.has_languages());
  EXPECT_EQ(nllb.language_id("deu_Latn"), 8);
  EXPECT_THAT(nllb.encode("q").ids, ElementsAre(9, 5, 1));
  for (const char* code : {"de", "zz", ""}) {
    expect_error([&] { return nllb.language_id(code); }, ErrorCode::bad_request, "deu_Latn, eng_Latn");
  }
  const Tokenizer other = tokenizer_from(kUnigram);
  EXPECT_FALSE(other.has_languages());
  expect_error([&] { return other.encode("q", {.language = "de"}); }, ErrorCode::bad_request, "no language codes");
}

TEST(TokenizerFiles, ReadsAVocabularySavedOnWindows) {
  EXPECT_THAT(wordpiece_tokenizer("\uFEFF[UNK]\r\n[CLS]\r\n[SEP]\r\nq").encode("q z").ids, ElementsAre(1, 3, 0, 2));
}

TEST(TokenizerFiles, RefusesUnknownStepsByName) {
  for (const char* step : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    const std::string json =
        fmt::format(R"({{"{}": {{"type": "Novel"}}, {})", step, kUnigram.substr(kUnigram.find("\"model\"")));
    expect_error([&] { return tokenizer_from(json); }, ErrorCode::unsupported, "Novel");
  }
  expect_error([] { return tokenizer_from(R"({"model": {"type": "Syllables"}})"); }, ErrorCode::unsupported,
               "Syllables");
  expect_error([] { return tokenizer_from(R"({"model": {"dropout": 0.1}})"); }, ErrorCode::unsupported, "dropout");
}

TEST(TokenizerFiles, NamesWhatIsDamaged) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases{
      {kUnigram.substr(0, 200), "not valid JSON"},
      {"", "not valid JSON"},
      {"[]", "well-formed vocabulary"},
      {"{}", "model in"},
      {R"({"model": {"vocab": {"a": "0"}, "merges": []}})", "well-formed vocabulary"},
      {R"({"model": {"vocab": {"a": 4000000000}, "merges": []}})", "the id 4000000000"},
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a a"]}})", "lacks the token \"aa\""},
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a"]}})", "not two tokens"},
      {R"({"model": {"vocab": [], "unk_id": 0}})", "no token for unknown text"},
      {R"({"model": {}, "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "["}}})", "not a valid pattern"},
      {R"({"model": {}, "normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////w=="}})", "character map"},
  };
  for (const auto& damaged : cases) {
    expect_error([&] { return tokenizer_from(damaged.first); }, ErrorCode::bad_checkpoint, damaged.second);
  }
}

TEST(TokenizerFiles, NamesWhatIsMissingOrNotASentencePieceModel) {
  const TempFolder folder;
  const auto load = [&] { return Tokenizer(folder.path()); };
  expect_error(load, ErrorCode::bad_checkpoint, "no tokenizer.json");
  folder.write("config.json", R"({"model_type": "t5"})");
  expect_error(load, ErrorCode::bad_checkpoint, "spiece.model");
  for (const char* bytes : {"", "\x0A\x7F\x0A", "version 1\noid sha256:0\n"}) {
    folder.write("spiece.model", bytes);
    expect_error(load, ErrorCode::bad_checkpoint, "not a SentencePiece model");
  }
}

}  // namespace
}  // namespace simak::test
