#include "text/chat_template.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <variant>

#include "base/config.h"
#include "base/fail.h"
#include "base/file.h"
#include "text/files/settings.h"
#include "text/jinja/json.h"
#include "text/jinja/template.h"
#include "text/unicode.h"

namespace simak::text {
namespace {

using jinja::Dict;
using jinja::Heap;
using jinja::List;
using jinja::Text;
using jinja::Value;

struct Parsed {
  std::string source;
  std::variant<jinja::Template, Error> result;  // The template, or why it cannot be used.
};

/// Only these two are ever rendered, so however many others a model has, they are not read.
struct Templates {
  std::optional<Parsed> usual;
  std::optional<Parsed> with_tools;
  std::optional<std::string> some_name;  // Empty if there is no template at all.

  template <class Read>
  void add(const std::string& name, Read read) {
    some_name = name;
    if (name == "default") usual = read();
    if (name == "tool_use") with_tools = read();
  }
};

/// Templates build special tokens from roles, as in '<|' + role + '|>', so these count as the template's own words.
/// Any other role, such as "end", is users' text.
constexpr std::array<std::string_view, 9> kRoles = {"system",   "developer", "user",  "assistant",  "tool",
                                                    "function", "ipython",   "model", "observation"};

Parsed parse(std::string_view source, const std::string& where) {
  if (source.starts_with("\uFEFF")) source.remove_prefix(3);
  try {
    return {std::string(source), jinja::Template(source, where)};
  } catch (const Error& error) {
    return {{}, error};
  }
}

Templates templates_in_files(const Settings& settings) {
  Templates templates;
  const auto add = [&](const std::string& name, const std::filesystem::path& file) {
    templates.add(name, [&] { return parse(read_file(file), file.string()); });
  };
  if (settings.has("chat_template.jinja")) add("default", settings.folder / "chat_template.jinja");
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(settings.folder / "additional_chat_templates", absent)) {
    if (entry.path().extension() == ".jinja") add(entry.path().stem(), entry.path());
  }
  return templates;
}

/// One template, a list of {name, template}, or an object of them by name.
Templates templates_in(const Config& setting) {
  Templates templates;
  const auto add = [&](const std::string& name, const Config& source) {
    templates.add(name, [&] { return parse(source.text(), source.where()); });
  };
  if (setting.is_array()) {
    for (const Config& item : setting.items()) add(item["name"].text(), item["template"]);
  } else if (setting.is_object()) {
    for (const std::string& name : setting.keys()) add(name, setting[name]);
  } else if (setting) {
    add("default", setting);
  }
  return templates;
}

/// Makes the values that a template sees of one message.
class MessageValue {
 public:
  MessageValue(Heap& heap, std::size_t index) : heap_(heap), index_(index) {}

  Value of(const Message& message) {
    Dict* value = heap_.dict();
    // `transformers` gives reasoning under both of the names that templates use, in these places.
    add_if_any(*value, "thinking", message.reasoning);
    const bool known = std::ranges::contains(kRoles, message.role);
    heap_.set(*value, Text{"role"}, known ? Text{message.role} : text("role", message.role));
    add(*value, "content", message.content);
    if (!message.tool_calls.empty()) {
      List calls = heap_.list();
      for (const ToolCall& call : message.tool_calls) heap_.push(calls, of(call, calls.size));
      heap_.set(*value, Text{"tool_calls"}, calls);
    }
    add_if_any(*value, "tool_call_id", message.tool_call_id);
    add_if_any(*value, "name", message.name);
    add_if_any(*value, "reasoning_content", message.reasoning);
    return value;
  }

 private:
  Value of(const ToolCall& call, std::int64_t number) {
    Dict* function = heap_.dict();
    add(*function, "name", call.name);
    const std::string where = fmt::format("messages[{}].tool_calls[{}].arguments", index_, number);
    heap_.set(*function, Text{"arguments"},
              call.arguments.empty() ? heap_.dict() : read_json_object(heap_, call.arguments, where));
    Dict* value = heap_.dict();
    add_if_any(*value, "id", call.id);
    heap_.set(*value, Text{"type"}, Text{"function"});
    heap_.set(*value, Text{"function"}, function);
    return value;
  }

  Text text(std::string_view field, std::string_view bytes) {
    if (const std::size_t valid = valid_prefix(bytes); valid < bytes.size()) {
      fail(ErrorCode::bad_request, "the {} of messages[{}] is not valid UTF-8 at byte {}", field, index_, valid);
    }
    return heap_.borrow(bytes);
  }
  void add(Dict& dict, std::string_view field, std::string_view bytes) {
    heap_.set(dict, Text{field}, text(field, bytes));
  }
  void add_if_any(Dict& dict, std::string_view field, std::string_view bytes) {
    if (!bytes.empty()) add(dict, field, bytes);
  }

  Heap& heap_;
  std::size_t index_;
};

void add_conversation(Heap& heap, Dict& variables, std::span<const Message> messages, const ChatOptions& options) {
  if (messages.empty()) fail(ErrorCode::bad_request, "the conversation has no messages");
  List turns = heap.list();
  for (const Message& message : messages) heap.push(turns, MessageValue(heap, turns.size).of(message));
  List tools = heap.list();
  for (const std::string& tool : options.tools) {
    heap.push(tools, read_json_object(heap, tool, fmt::format("tools[{}]", tools.size)));
  }
  const std::array<Dict::Entry, 3> own = {{{Text{"messages"}, turns},
                                           {Text{"tools"}, tools.size > 0 ? Value(tools) : jinja::None{}},
                                           {Text{"add_generation_prompt"}, options.add_generation_prompt}}};
  const Dict* extra =
      options.variables.empty() ? heap.dict() : read_json_object(heap, options.variables, "the template's variables");
  variables.set(Text{"documents"}, jinja::None{});
  for (const auto& [name, value] : extra->entries()) variables.set(name, value);
  for (const auto& [name, value] : own) {
    if (extra->find(name) != nullptr) {
      fail(ErrorCode::bad_request, "'{}' has its own setting, and cannot be a template's variable", name.text().bytes);
    }
    variables.set(name, value);
  }
}

std::vector<ByteRange> user_ranges(const Text& text) {
  std::vector<ByteRange> ranges;
  const std::string_view origins = text.size() != 0 ? text.origins() : "";
  for (std::size_t begin = 0, end = 0;
       (begin = origins.find(static_cast<char>(jinja::Origin::user), end)) != std::string_view::npos;) {
    end = std::min(origins.find(static_cast<char>(jinja::Origin::author), begin), origins.size());
    ranges.push_back({begin, end});
  }
  return ranges;
}

}  // namespace

struct ChatTemplate::Parts {
  Templates templates;
  std::map<std::string, std::string> special_tokens;

  [[nodiscard]] const jinja::Template& choose(bool has_tools) const {
    const std::optional<Parsed>& chosen = has_tools && templates.with_tools ? templates.with_tools : templates.usual;
    if (!chosen) {
      fail(ErrorCode::unsupported, "the model has chat templates such as '{}', but none named 'default'",
           templates.some_name.value_or(""));
    }
    if (const auto* error = std::get_if<Error>(&chosen->result)) throw Error(*error);
    return std::get<jinja::Template>(chosen->result);
  }
};

ChatTemplate::ChatTemplate(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

std::optional<ChatTemplate> ChatTemplate::load(const std::filesystem::path& folder) {
  const Settings settings(folder);
  Parts parts{templates_in_files(settings)};
  if (!parts.templates.some_name) parts.templates = templates_in(settings.config["chat_template"]);
  if (!parts.templates.some_name) {
    parts.templates = templates_in(Config::read_if_present(folder / "chat_template.json")["chat_template"]);
  }
  if (!parts.templates.some_name) return std::nullopt;
  for (const auto& [name, role] : settings.roles) parts.special_tokens[name] = role.token.content;
  return ChatTemplate(std::make_shared<const Parts>(std::move(parts)));
}

std::string ChatTemplate::markup() const {
  const Templates& templates = parts_->templates;
  return (templates.usual ? templates.usual->source : "") + (templates.with_tools ? templates.with_tools->source : "");
}

RenderedChat ChatTemplate::render(std::span<const Message> messages, const ChatOptions& options) const {
  const jinja::Template& chosen = parts_->choose(!options.tools.empty());
  Heap heap;
  Dict variables;
  for (const auto& [name, token] : parts_->special_tokens) variables.set(Text{name}, Text{token});
  add_conversation(heap, variables, messages, options);
  const Text text = chosen.render(heap, variables);
  return {std::string(text.bytes), user_ranges(text)};
}

}  // namespace simak::text
