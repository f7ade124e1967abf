#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/call.h"

// What /v1/chat/completions and /v1/responses read alike. The first wraps a tool, a choice of tool and a schema in a
// member that is named after its `type`, and the second does not.
namespace simak::server {

enum class Shape { wrapped, flat };

/// Those that `read_conversation` reads, and those that both routes pass over.
Parameters conversation_parameters();

/// A string, or a list of text parts.
std::string read_content(const Value& content);
std::string read_role(const Value& role);
/// The schema that a `response_format` or a `text.format` asks for.
std::optional<std::string> read_format(const Value& format, Shape shape);

/// Sets the prompt, the tools and the chat template's variables.
void read_conversation(const Call& call, std::vector<Message> messages, Shape shape, GenerateRequest& request);

}  // namespace simak::server
