#include "text/jinja/print.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "base/fail.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace simak::text::jinja {
namespace {

std::string spell_number(const Value& number) {
  if (const auto* big = number.as<BigInteger>()) return std::string(big->digits);
  if (!number.is<double>()) return std::to_string(number.integer());
  if (std::isnan(number.real())) return "nan";
  // fmt, like Python, gives the shortest digits and turns to an exponent below 1e-4 and from 1e16.
  const std::string digits = fmt::format("{}", number.real());
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

/// Writes `text` between quotes. `escape` gives a character's spelling, or nothing if it stands for itself.
template <class Escape>
void write_quoted(Writer& out, const Text& text, std::string_view quote, Escape escape) {
  out.write(quote);
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char byte = text.bytes[at];
    if (byte >= ' ' && byte <= '~' && byte != '\\' && byte != quote[0]) {
      ++at;
      continue;
    }
    const Character c = character_at(text.bytes, at);
    static constexpr std::string_view kShort = "\n\r\t\\\"'";
    const std::size_t known = kShort.find(byte);
    const std::string spelling =
        known != std::string_view::npos ? std::string{'\\', "nrt\\\"'"[known]} : escape(c.code);
    if (!spelling.empty()) {
      out.write(text.slice(done, at));
      out.write(spelling, text.origin_at(at));
      done = at + c.size;
    }
    at += c.size;
  }
  out.write(text.slice(done));
  out.write(quote);
}

std::string python_escape(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  // Unassigned characters come first, and separators and controls last.
  if (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS) return "";
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(std::int32_t code, bool ascii) {
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  if (code >= ' ' && !ascii) return "";
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
}

/// Python's `repr`.
void write_python(Heap& heap, Writer& out, const Value& value) {
  const Heap::Level level(heap);
  const List* list = value.as<List>();
  if (value.is<Undefined>()) {
    out.write("Undefined");
  } else if (value.is<None>()) {
    out.write("None");
  } else if (value.is<bool>()) {
    out.write(value.truthy() ? "True" : "False");
  } else if (value.is_number()) {
    out.write(spell_number(value));
  } else if (const Text* text = value.as<Text>()) {
    const auto has = [&](char c) { return text->bytes.contains(c); };
    if (text->markup) out.write("Markup(");
    write_quoted(out, *text, has('\'') && !has('"') ? "\"" : "'", python_escape);
    if (text->markup) out.write(")");
  } else if (list != nullptr && (list->kind == List::Kind::list || list->kind == List::Kind::tuple)) {
    const bool tuple = list->kind == List::Kind::tuple;
    out.write(tuple ? "(" : "[");
    for (std::int64_t i = 0; i < list->size; ++i) {
      if (i > 0) out.write(", ");
      write_python(heap, out, (*list)[i]);
    }
    if (tuple && list->size == 1) out.write(",");
    out.write(tuple ? ")" : "]");
  } else if (const Dict* dict = value.as_dict()) {
    out.write("{");
    for (const Dict::Entry& entry : dict->entries()) {
      if (&entry != dict->entries().data()) out.write(", ");
      write_python(heap, out, entry.key);
      out.write(": ");
      write_python(heap, out, entry.value);
    }
    out.write("}");
  } else {
    fail(ErrorCode::unsupported, "printing {} is not supported", value.describe());
  }
}

class JsonWriter {
 public:
  JsonWriter(Heap& heap, Writer& out, const JsonStyle& style) : heap_(heap), out_(out), style_(style) {}

  void write(const Value& value, int depth) {
    const Heap::Level level(heap_);
    const List* list = value.as<List>();
    if (value.is<None>()) {
      out_.write("null");
    } else if (value.is<bool>()) {
      out_.write(value.truthy() ? "true" : "false");
    } else if (value.is<double>() && std::isnan(value.real())) {
      out_.write("NaN");
    } else if (value.is<double>() && std::isinf(value.real())) {
      out_.write(value.real() < 0 ? "-Infinity" : "Infinity");
    } else if (value.is_number()) {
      out_.write(spell_number(value));
    } else if (const Text* text = value.as<Text>()) {
      write_quoted(out_, *text, "\"", [&](std::int32_t code) { return json_escape(code, style_.ascii); });
    } else if (list != nullptr && (list->kind == List::Kind::list || list->kind == List::Kind::tuple)) {
      write_items("[]", list->size, depth, [&](std::int64_t i) { write((*list)[i], depth + 1); });
    } else if (const Dict* dict = value.as_dict()) {
      write_object(dict->entries(), depth);
    } else {
      value.fail_type("a value that JSON can hold");
    }
  }

 private:
  void write_object(std::vector<Dict::Entry> entries, int depth) {
    if (style_.sort_keys) {
      std::sort(entries.begin(), entries.end(),
                [&](const Dict::Entry& a, const Dict::Entry& b) { return compare(heap_, a.key, b.key) < 0; });
    }
    write_items("{}", std::ssize(entries), depth, [&](std::int64_t i) {
      const Value& key = entries[i].key;
      write(key.is<Text>() ? key : to_json(heap_, key, {}), depth);
      out_.write(style_.key_separator);
      write(entries[i].value, depth + 1);
    });
  }

  template <class WriteItem>
  void write_items(std::string_view brackets, std::int64_t count, int depth, WriteItem write_item) {
    out_.write(brackets.substr(0, 1));
    for (std::int64_t i = 0; i < count; ++i) {
      if (i > 0) out_.write(style_.item_separator);
      new_line(depth + 1);
      write_item(i);
    }
    if (count > 0) new_line(depth);
    out_.write(brackets.substr(1));
  }

  void new_line(int depth) {
    if (!style_.indent) return;
    heap_.work(depth);
    out_.write("\n");
    for (int i = 0; i < depth; ++i) out_.write(*style_.indent);
  }

  Heap& heap_;
  Writer& out_;
  const JsonStyle& style_;
};

}  // namespace

Text to_text(Heap& heap, const Value& value) {
  if (const Text* text = value.as<Text>()) return *text;
  if (value.is<Undefined>()) return {};
  Writer out(heap);
  write_python(heap, out, value);
  return out.finish();
}

Text to_json(Heap& heap, const Value& value, const JsonStyle& style) {
  Writer out(heap);
  JsonWriter(heap, out, style).write(value, 0);
  return out.finish();
}

Text format_percent(Heap& heap, const Text& pattern, const List& arguments) {
  Writer out(heap);
  std::int64_t used = 0;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = find(heap, pattern.bytes, "%", done)) != std::string_view::npos; done = at + 2) {
    out.write(pattern.slice(done, at));
    const std::string_view field = pattern.bytes.substr(at, 2);
    if (field == "%%") {
      out.write(pattern.slice(at, at + 1));
      continue;
    }
    if (field != "%s" && field != "%d") fail(ErrorCode::unsupported, "only the formats %s, %d and %% are supported");
    if (used == arguments.size) fail(ErrorCode::bad_request, "the format has too few arguments");
    const Value argument = arguments[used++];
    out.write(to_text(heap, field == "%d" ? argument.integer() : argument));
  }
  if (used < arguments.size) fail(ErrorCode::bad_request, "the format has too many arguments");
  out.write(pattern.slice(done));
  return out.finish();
}

}  // namespace simak::text::jinja
