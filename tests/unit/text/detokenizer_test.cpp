#include "text/detokenizer.h"

#include "unit/text/small_tokenizers.h"

namespace simak::test {
namespace {

using testing::ElementsAre;
using text::Detokenizer;
using text::Tokenizer;

/// What each token gives, and then what is left.
std::vector<std::string> stream(const Tokenizer& tokenizer, const std::vector<Token>& ids,
                                const std::vector<std::string>& stops = {}, const std::vector<Token>& context = {}) {
  Detokenizer detokenizer(tokenizer, context, stops);
  std::vector<std::string> pieces;
  pieces.reserve(ids.size() + 1);
  for (const Token id : ids) pieces.push_back(detokenizer.push(id));
  pieces.push_back(detokenizer.finish());
  return pieces;
}

std::vector<Token> bytes_of(std::string_view text) {
  std::vector<Token> ids;
  for (const unsigned char byte : text) ids.push_back(byte);
  return ids;
}

TEST(Detokenizer, HoldsACharacterUntilItsLastByte) {
  const Tokenizer tokenizer = byte_level_tokenizer();
  EXPECT_THAT(stream(tokenizer, bytes_of("a🦔鬱b")), ElementsAre("a", "", "", "", "🦔", "", "", "鬱", "b", ""));
  EXPECT_THAT(stream(tokenizer, bytes_of("a\xF0\x9F")), ElementsAre("a", "", "", "\uFFFD"));
  EXPECT_THAT(stream(tokenizer, bytes_of("\xF0\x9Fz\x80")), ElementsAre("", "", "\uFFFDz", "\uFFFD", ""));
}

TEST(Detokenizer, HoldsARunOfFallbackBytesUntilItEnds) {
  const Tokenizer tokenizer = byte_fallback_tokenizer();
  EXPECT_THAT(stream(tokenizer, {'a', 0xC3, 0xA9, kOne}), ElementsAre("", "", "", "aéone", ""));
  EXPECT_THAT(stream(tokenizer, {kOne, 'a', 0xF0, 0x9F}), ElementsAre("one", "", "", "", "\uFFFD\uFFFD\uFFFD"));
}

TEST(Detokenizer, CutsAtAStopStringInsideAToken) {
  const Tokenizer tokenizer = byte_level_tokenizer();
  EXPECT_THAT(stream(tokenizer, {kOne, kSpaceEn, kDing, kOne}, {"END"}), ElementsAre("one", " ", "", "", ""));
  EXPECT_THAT(stream(tokenizer, {kOne, kSpaceEn, kEnd}, {"END"}), ElementsAre("one", " ", "", "EN"));
  EXPECT_THAT(stream(tokenizer, {kSpaceEn, kOne}, {"END", ""}), ElementsAre(" ", "ENone", ""));
  EXPECT_THAT(stream(tokenizer, {kDing}, {"g", "in"}), ElementsAre("D", ""));
  EXPECT_THAT(stream(tokenizer, {'q', 'q', 'q', 'z'}, {"qqz"}), ElementsAre("", "", "q", "", ""));
}

TEST(Detokenizer, StopsAtOnceOnFallbackBytes) {
  const Tokenizer tokenizer = byte_fallback_tokenizer();
  Detokenizer detokenizer(tokenizer, {}, {"e\n\n"});
  EXPECT_EQ(detokenizer.push(kOne), "on");
  EXPECT_EQ(detokenizer.push('\n'), "");
  EXPECT_FALSE(detokenizer.stopped());
  EXPECT_EQ(detokenizer.push('\n'), "");
  EXPECT_TRUE(detokenizer.stopped());
  EXPECT_EQ(detokenizer.finish(), "");
}

TEST(Detokenizer, KeepsTheFirstSpaceOnlyAfterAPrompt) {
  const Tokenizer tokenizer = byte_fallback_tokenizer();
  EXPECT_THAT(stream(tokenizer, {kSpaceEn, kSpaceEn}), ElementsAre("EN", " EN", ""));
  EXPECT_THAT(stream(tokenizer, {kSpaceEn}, {}, {kEnd}), ElementsAre("EN", ""));
  EXPECT_THAT(stream(tokenizer, {kSpaceEn}, {}, {kEnd, kOne}), ElementsAre(" EN", ""));
}

TEST(Detokenizer, PassesOverIdsThatHaveNoToken) {
  EXPECT_THAT(stream(byte_level_tokenizer(), {-1, 999'999, kOne}), ElementsAre("", "", "one", ""));
}

}  // namespace
}  // namespace simak::test
