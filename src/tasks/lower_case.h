#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer.h"

namespace simak::tasks {

/// Bytes that are not UTF-8 are left as they are, for the tokenizer to report.
std::string lower_case(std::string_view text);

/// The same, but special tokens such as [SEP] keep their spelling.
std::string lower_case_words(const text::Tokenizer& tokenizer, std::string_view text);

}  // namespace simak::tasks
