#include <simdjson.h>

#include <random>

#include "schema/matcher.h"
#include "target.h"

namespace simak::fuzz {
namespace {

constexpr Token kEnd = 0;
constexpr int kLongestWalk = 150;

std::vector<std::string> small_vocabulary() {
  std::vector<std::string> tokens{"", "true", "null", "\":", "\",\"", "{\"", "\"}", "],", "\\n", "é", "12", "  "};
  for (int byte = 0; byte < 256; ++byte) tokens.emplace_back(1, static_cast<char>(byte));
  return tokens;
}

bool is_json(const std::string& reply) {
  simdjson::dom::parser parser;
  const simdjson::error_code error = parser.parse(reply).error();
  return error == simdjson::SUCCESS || error == simdjson::BIGINT_ERROR || error == simdjson::NUMBER_ERROR;
}

/// Walks at random through what the schema allows.
void walk(const Parts& parts) {
  static const std::vector<std::string> kTokens = small_vocabulary();
  static const auto kLexicon = std::make_shared<const schema::Lexicon>(kTokens, std::span(&kEnd, 1));
  schema::Matcher matcher(kLexicon, part(parts, "schema"));
  std::minstd_rand random(part(parts, "schema").size());
  std::string reply;
  for (int step = 0; step < kLongestWalk; ++step) {
    const auto mask = matcher.allowed();
    std::vector<Token> allowed;
    for (Token token = 0; token < std::ssize(kTokens); ++token) {
      if (((*mask)[token / 64] >> token % 64 & 1U) != 0) allowed.push_back(token);
    }
    require(!allowed.empty(), "nothing may follow " + reply);
    // The first tokens close strings and brackets.
    const Token token = allowed[random() % std::min<std::size_t>(allowed.size(), step % 4 == 0 ? 6 : kTokens.size())];
    if (token == kEnd) return require(is_json(reply), "this is not JSON: " + reply);
    matcher.accept(token);
    reply += kTokens[token];
  }
}

const Target kSchema("schema", walk);

}  // namespace
}  // namespace simak::fuzz
