#include "wire/json_writer.h"

#include <fmt/compile.h>

namespace simak::wire {
namespace {

template <class T>
void append_shortest(std::string& out, T value) {
  fmt::basic_memory_buffer<char, 32> digits;
  fmt::format_to(fmt::appender(digits), FMT_COMPILE("{}"), value);
  out.append(digits.data(), digits.size());
}

}  // namespace

void append_number(std::string& out, std::int64_t value) {
  const fmt::format_int digits(value);
  out.append(digits.data(), digits.size());
}

void append_number(std::string& out, float value) { append_shortest(out, value); }
void append_number(std::string& out, double value) { append_shortest(out, value); }

void JsonWriter::key(std::string_view name) {
  if (out_.back() != '{') out_ += ',';
  put_string(name);
  out_ += ':';
}

void JsonWriter::raw_field(std::string_view name, std::string_view json) {
  key(name);
  out_ += json;
}

void JsonWriter::put_string(std::string_view text) {
  out_ += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') {
      out_ += '\\';
      out_ += c == '\n' ? 'n' : c;
    } else if (static_cast<unsigned char>(c) < 0x20) {
      out_ += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out_ += c;
    }
  }
  out_ += '"';
}

void JsonWriter::put(const Usage& usage) {
  put([&](JsonWriter& object) {
    object.field("prompt_tokens", usage.prompt_tokens).field("cached_tokens", usage.cached_tokens);
    object.field("completion_tokens", usage.completion_tokens).field("truncated_tokens", usage.truncated_tokens);
  });
}

void JsonWriter::put(const Label& label) {
  JsonWriter(out_).field("label", label.label).field("score", label.score).close();
}

void JsonWriter::put(const Entity& entity) {
  JsonWriter object(out_);
  object.field("label", entity.label).field("text", entity.span.text);
  object.field("start", entity.span.start).field("end", entity.span.end).field("score", entity.score).close();
}

void JsonWriter::put(const Filler& filler) {
  JsonWriter(out_).field("text", filler.text).field("token_id", filler.token).field("score", filler.score).close();
}

void JsonWriter::put(const Timings& timings) {
  put([&](JsonWriter& object) {
    object.field("first_token", timings.first_token).field("total", timings.total);
    object.field("drafted_tokens", timings.drafted_tokens).field("accepted_tokens", timings.accepted_tokens);
  });
}

}  // namespace simak::wire
