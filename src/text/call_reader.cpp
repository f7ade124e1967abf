#include "text/call_reader.h"

#include <cctype>
#include <nlohmann/json.hpp>
#include <utility>

namespace simak::text {
namespace {

std::optional<std::string> unquoted(const std::string& json) {
  const auto value = nlohmann::json::parse(json, nullptr, false);
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

bool names_arguments(std::string_view key) { return key == R"("arguments")" || key == R"("parameters")"; }

}  // namespace

CallReader::Status CallReader::push(char byte) {
  const bool is_outside = !in_string_ && depth_ == 0;
  if (is_outside && std::isspace(static_cast<unsigned char>(byte)) != 0) return Status::reading;
  if (place_ == Place::before) {
    place_ = Place::key;
    return byte == '{' ? Status::reading : Status::no_call;
  }
  if (is_outside && (byte == ',' || byte == '}')) {
    end_member();
    if (byte == ',') return Status::reading;
    if (!has_arguments_) arguments = "{}";
    return name ? Status::done : Status::no_call;
  }
  if (is_outside && byte == ']') return Status::no_call;
  if (is_outside && place_ == Place::key && byte != '"') {
    place_ = Place::value;
    return byte == ':' ? Status::reading : Status::no_call;
  }

  if (is_outside && place_ == Place::value && byte == '{' && names_arguments(key_) && !has_arguments_) {
    is_streaming_ = has_arguments_ = true;
  }
  (place_ == Place::key ? key_ : is_streaming_ ? arguments : value_) += byte;
  if (std::exchange(escaped_, false)) return Status::reading;
  escaped_ = in_string_ && byte == '\\';
  if (byte == '"') in_string_ = !in_string_;
  if (!in_string_) depth_ += byte == '{' || byte == '[' ? 1 : byte == '}' || byte == ']' ? -1 : 0;
  return Status::reading;
}

void CallReader::end_member() {
  if (key_ == R"("name")" && !name) name = unquoted(value_);
  if (name == "") name.reset();
  if (names_arguments(key_) && !has_arguments_) {  // Some models write them as a string of JSON.
    const std::optional<std::string> text = unquoted(value_);
    has_arguments_ = text.has_value();
    arguments = text.value_or("");
  }
  place_ = Place::key;
  is_streaming_ = false;
  key_.clear();
  value_.clear();
}

}  // namespace simak::text
