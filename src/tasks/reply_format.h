#pragma once

#include <optional>

#include "schema/matcher.h"
#include "tasks/loaded.h"
#include "text/reply_parser.h"

namespace simak::tasks {

/// How the reply to a request is to be read. Fails for tools that are malformed, or that the model cannot call.
text::ReplyFormat reply_format(const Loaded& model, const GenerateRequest& request, const Tokens& prompt);

/// What holds the reply to the request's schema, or to a call of one of its tools.
std::optional<schema::Matcher> reply_matcher(const Loaded& model, const GenerateRequest& request,
                                             const text::ReplyFormat& format, const Tokens& end_tokens);

/// The special tokens that a parser must see, though decoding leaves them out, each with its spelling.
std::vector<std::pair<Token, std::string>> special_markers(const Loaded& model);

}  // namespace simak::tasks
