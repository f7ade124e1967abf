#include "schema/matcher.h"

#include "base/fail.h"

namespace simak::schema {

struct Lexicon::Parts {};
struct Matcher::State {};

Lexicon::Lexicon(std::vector<std::string> /*tokens*/, std::span<const Token> /*end_tokens*/) {}
Lexicon::~Lexicon() = default;

Matcher::Matcher(std::shared_ptr<const Lexicon> /*lexicon*/, std::string_view /*json_schema*/, const Frame& /*frame*/) {
  fail(ErrorCode::unsupported, "JSON schemas are not supported");
}
Matcher::Matcher(const Matcher& /*other*/) {}
Matcher& Matcher::operator=(const Matcher& /*other*/) { return *this; }
Matcher::~Matcher() = default;

std::shared_ptr<const TokenMask> Matcher::allowed() const { return std::make_shared<TokenMask>(); }
void Matcher::accept(Token /*token*/) {}

}  // namespace simak::schema
