#include "tasks/lower_case.h"

#include "text/normalizer.h"

namespace simak::tasks {

std::string lower_case(std::string_view text) {
  static const text::Normalizer kLower = [] {
    text::Normalizer normalizer;
    normalizer.read(Config::parse(R"({"type": "Lowercase"})", "simak"));
    return normalizer;
  }();
  text::AlignedText lowered{.bytes = std::string(text)};
  if (text::is_valid_utf8(text)) kLower.apply(lowered);
  return std::move(lowered.bytes);
}

std::string lower_case_words(const text::Tokenizer& tokenizer, std::string_view text) {
  const text::Encoding tokens = tokenizer.encode(text, {.add_special_tokens = false, .offsets = true});
  std::string lowered;
  std::size_t done = 0;
  for (std::size_t i = 0; i < tokens.ids.size(); ++i) {
    const auto [begin, end] = tokens.offsets[i];
    const std::string_view written = text.substr(begin, end - begin);
    const bool is_special = written.contains(tokenizer.token_of(tokens.ids[i])) &&
                            tokenizer.decode({&tokens.ids[i], 1}) != tokenizer.decode({&tokens.ids[i], 1}, false);
    if (!is_special || begin < done) continue;
    lowered.append(lower_case(text.substr(done, begin - done))).append(written);
    done = end;
  }
  return lowered + lower_case(text.substr(done));
}

}  // namespace simak::tasks
