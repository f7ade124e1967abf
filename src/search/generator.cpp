#include "search/generator.h"

#include "base/fail.h"

namespace simak {

void Generator::fail_all_banned() {
  fail(ErrorCode::bad_request, "every token is banned: the generation settings leave nothing to write");
}

Selection Generator::ask(int sequence, int /*position*/) const {
  Selection selection = rules_.selection(sequences_[sequence]);
  if (rules_.schema) selection.allowed = matchers_[sequence].allowed();
  return selection;
}

Selection Generator::foresee(std::span<const Token> tokens) const {
  Selection selection = rules_.selection(tokens);
  if (!rules_.schema) return selection;
  schema::Matcher ahead = matchers_.front();
  for (const Token token : tokens.subspan(length())) ahead.accept(token);
  selection.allowed = ahead.allowed();
  return selection;
}

void Generator::follow_schema(std::span<const int> parents) {
  if (!rules_.schema) return;
  std::vector<schema::Matcher> children;
  children.reserve(parents.size());
  for (const Tokens& tokens : sequences_)
    children.emplace_back(matchers_[parents[children.size()]]).accept(tokens.back());
  matchers_ = std::move(children);
}

void Sampler::tell(int /*sequence*/, Selected selected) {
  if (selected.candidates.empty()) fail_all_banned();
  chosen_ = std::move(selected.chosen);
  chosen_.token = selected.candidates.front().token;
  generated.push_back(chosen_.token);
}

std::vector<int> Sampler::advance() {
  sequences_.front().push_back(chosen_.token);
  if (on_token_(chosen_, rules_) || rules_.is_end(chosen_.token) || length() >= rules_.max_length) return {};
  std::vector parents{0};
  follow_schema(parents);
  return parents;
}

}  // namespace simak
