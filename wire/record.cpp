#include "wire/record.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "simak/error.h"

namespace simak::wire {
namespace {

using nlohmann::json;

constexpr std::string_view kTextHint = "to read lines as plain text, use --input-format text";

[[noreturn]] void refuse(const std::string& problem) { throw Error(ErrorCode::bad_request, problem); }

const json* member(const json& object, const char* field) {
  const auto found = object.find(field);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

std::string as_text(const json& value, const char* field) {
  if (!value.is_string()) refuse(fmt::format("\"{}\" must be a string, but is a JSON {}", field, value.type_name()));
  return value.get_ref<const std::string&>();
}

std::vector<Token> as_tokens(const json& value, const char* field) {
  const auto is_token = [](const json& id) {
    return id.is_number_unsigned() && id.get<std::uint64_t>() <= std::numeric_limits<Token>::max();
  };
  if (!value.is_array() || !std::all_of(value.begin(), value.end(), is_token)) {
    refuse(fmt::format("\"{}\" must be a list of token ids, which are whole numbers from 0", field));
  }
  return value.get<std::vector<Token>>();
}

/// A list of numbers, or a list of timesteps that are lists of equally many.
Series as_series(const json& list) {
  const std::string form = R"("values" must be a list of numbers, or a list with a list of numbers for each timestep)";
  if (!list.is_array()) refuse(form);
  const bool nested = !list.empty() && list.front().is_array();
  Series series{.width = nested ? static_cast<int>(list.front().size()) : 1};
  for (std::size_t step = 0; step < list.size(); ++step) {
    const json& values = list[step];
    if (values.is_array() != nested || !(nested || values.is_number()))
      refuse(fmt::format("{}; see timestep {}", form, step + 1));
    if (std::cmp_not_equal(values.size(), series.width)) {
      refuse(fmt::format("timestep {} has {} values, but the first has {}", step + 1, values.size(), series.width));
    }
    for (const json& value : values) {  // A number is its own only element.
      if (!value.is_number()) refuse(fmt::format("{}; see timestep {}", form, step + 1));
      const double number = value.get<double>();
      series.values.push_back(std::abs(number) <= std::numeric_limits<float>::max() ? static_cast<float>(number)
                                                                                    : INFINITY);
    }
  }
  return series;
}

/// The parser's reason, less its error number and the bytes that it quotes, which need not be UTF-8.
std::string_view reason(std::string_view what) {
  if (const auto at = what.find(" - "); at != std::string_view::npos) what.remove_prefix(at + 3);
  return what.substr(0, what.find("; last read"));
}

}  // namespace

Record Record::from_text(std::string text) {
  Record record;
  record.text_ = std::move(text);
  return record;
}

Record Record::faulty(std::string problem) {
  Record record;
  record.problem_ = std::move(problem);
  return record;
}

Record Record::from_json(std::string_view line) {
  Record record;
  try {
    record.object_ = std::make_shared<const json>(json::parse(line));
  } catch (const json::parse_error& error) {
    return faulty(fmt::format("not valid JSON at byte {} ({}). JSON Lines has one whole object on each line; {}",
                              error.byte, reason(error.what()), kTextHint));
  } catch (const json::out_of_range&) {
    return faulty("a number is too large");
  }
  if (record.object_->is_object()) return record;
  return faulty(
      fmt::format("a JSON {}, but JSON Lines has one object on each line; {}", record.object_->type_name(), kTextHint));
}

const json* Record::find(const char* field) const { return object_ ? member(*object_, field) : nullptr; }

bool Record::has(const char* field) const { return find(field) != nullptr; }

bool Record::has_input_field() const { return has("text") || has("token_ids") || has("messages") || has("values"); }

void Record::refuse_both(const char* one, const char* other) const {
  if (has(one) && has(other)) refuse(fmt::format(R"(there is both "{}" and "{}"; keep one)", one, other));
}

std::string Record::id() const {
  const json* id = find("id");
  if (id == nullptr) return {};
  // A whole number beyond 64 bits has been rounded, and would come back as another id.
  if (id->is_structured() || (id->is_number_float() && std::abs(id->get<double>()) >= 0x1p53)) {
    refuse("\"id\" must be a string, or a number that fits 64 bits");
  }
  return id->dump();
}

std::string Record::text() const {
  if (!problem_.empty()) refuse(problem_);
  if (!object_) return text_;
  const json* text = find("text");
  if (text == nullptr && has_input_field()) refuse(R"(this task or model cannot read that field; give "text")");
  if (text == nullptr) refuse(fmt::format("the JSON object has no \"text\"; {}", kTextHint));
  return as_text(*text, "text");
}

Input Record::input() const {
  std::optional<Input> given = input("text", "token_ids");
  return given ? std::move(*given) : text();
}

std::optional<Input> Record::input(const char* text_field, const char* ids_field) const {
  refuse_both(text_field, ids_field);
  if (const json* text = find(text_field)) return as_text(*text, text_field);
  if (const json* ids = find(ids_field)) return as_tokens(*ids, ids_field);
  return {};
}

Series Record::series() const {
  if (!problem_.empty()) refuse(problem_);
  if (const json* values = find("values")) return as_series(*values);
  if (object_) refuse(R"(the JSON object has no "values")");
  const json list = json::parse(text_, nullptr, false);
  if (!list.is_array())
    refuse(R"(this model reads numbers: give a JSON list such as [1, 2.5], or JSON Lines with "values")");
  return as_series(list);
}

GenerateRequest Record::generation(GenerateRequest options) const {
  options.languages = languages(options.languages);
  if (const auto own = seed()) options.seed = own;
  if (auto turns = messages()) {
    options.prompt = std::move(*turns);
  } else {
    std::visit([&](auto given) { options.prompt = std::move(given); }, input());
  }
  return options;
}

std::optional<std::string> Record::setting(const char* field, const std::optional<std::string>& option) const {
  const json* value = find(field);
  return value == nullptr ? option : as_text(*value, field);
}

LanguagePair Record::languages(const LanguagePair& options) const {
  return {setting("source_lang", options.source), setting("target_lang", options.target)};
}

std::optional<std::uint64_t> Record::seed() const {
  const json* seed = find("seed");
  if (seed == nullptr) return {};
  if (!seed->is_number_unsigned()) refuse("\"seed\" must be a whole number from 0 that fits 64 bits");
  return seed->get<std::uint64_t>();
}

std::optional<std::vector<Message>> Record::messages() const {
  const json* list = find("messages");
  if (list == nullptr) return {};
  refuse_both("messages", "text");
  refuse_both("messages", "token_ids");
  const std::string form = R"("messages" must be a list of objects with a "role" and a "content" and nothing else)";
  if (!list->is_array()) refuse(form);
  std::vector<Message> messages;
  for (const json& message : *list) {
    const json* role = member(message, "role");
    const json* content = member(message, "content");
    if (role == nullptr || content == nullptr || message.size() != 2) refuse(form);
    messages.push_back({as_text(*role, "role"), as_text(*content, "content")});
  }
  return messages;
}

}  // namespace simak::wire
