#include "search/generator.h"

#include "base/fail.h"

namespace simak {

void Generator::fail_all_banned() {
  fail(ErrorCode::bad_request, "every token is banned: the generation settings leave nothing to write");
}

Selection Sampler::ask(int sequence, int /*position*/) const { return rules_.selection(sequences_[sequence]); }

void Sampler::tell(int /*sequence*/, Selected selected) {
  if (selected.candidates.empty()) fail_all_banned();
  generated.push_back(selected.candidates.front().token);
}

std::vector<int> Sampler::advance() {
  const Token token = generated.back();
  sequences_.front().push_back(token);
  if (on_token_(token, rules_) || rules_.is_end(token) || length() >= rules_.max_length) return {};
  return {0};
}

}  // namespace simak
