#pragma once

#include <optional>

#include "schema/matcher.h"
#include "tasks/loaded.h"
#include "text/reply_parser.h"

namespace simak::tasks {

struct ReplyPlan {
  text::ReplyFormat format;                ///< How the reply is to be read.
  std::optional<schema::Matcher> matcher;  ///< What holds it to the request's schema, or to a call of a tool.
};

/// Fails for tools that are malformed, or that the model cannot call.
ReplyPlan plan_reply(const Loaded& model, const GenerateRequest& request, const Tokens& prompt,
                     const Tokens& end_tokens);

/// The special tokens that a parser must see, though decoding leaves them out, each with its spelling.
std::vector<std::pair<Token, std::string>> special_markers(const Loaded& model);

}  // namespace simak::tasks
