#include "text/jinja/lexer.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/fail.h"
#include "text/jinja/strings.h"

namespace simak::text::jinja {
namespace {

using Kind = Lexeme::Kind;

constexpr std::size_t kAbsent = std::string_view::npos;
constexpr std::size_t kMaxName = 256;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

/// Every line break becomes \n, and one at the end is dropped.
std::string normalize_lines(std::string_view source) {
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), line_(line) {}

  std::vector<Lexeme> run() {
    while (at_ < source_.size()) {
      std::size_t open = source_.find('{', at_);
      while (open != kAbsent && !std::string_view("{%#").contains(peek(open + 1))) {
        open = source_.find('{', open + 1);
      }
      data_until(open);
      if (open == kAbsent) break;
      if (peek(open + 1) == '#') {
        comment();
      } else if (is_tag(open, "raw")) {
        raw();
      } else {
        code(peek(open + 1) == '%');
      }
    }
    emit(Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  [[nodiscard]] char peek(std::size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  [[nodiscard]] bool is_sign(std::size_t at) const { return peek(at) == '-' || peek(at) == '+'; }
  void emit(Kind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

  void advance_to(std::size_t end) {
    line_ += static_cast<int>(std::ranges::count(source_.substr(at_, end - at_), '\n'));
    at_ = end;
  }

  bool accept(std::string_view text) {
    if (!source_.substr(at_).starts_with(text)) return false;
    advance_to(at_ + text.size());
    return true;
  }

  /// The text before the tag that opens at `open`, less the white space that the tag removes; then the opening.
  void data_until(std::size_t open) {
    std::string_view text = source_.substr(at_, open - at_);
    if (open != kAbsent && peek(open + 2) == '-') {
      text = trim_end(text);
    } else if (open != kAbsent && peek(open + 2) != '+' && peek(open + 1) != '{') {
      const std::size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && skip_space(text, line_start) == text.size()) text = text.substr(0, line_start);
    }
    if (!text.empty()) emit(Kind::data, text);
    advance_to(open == kAbsent ? source_.size() : open + (is_sign(open + 2) ? 3 : 2));
  }

  /// Takes `closing`, if it is next, and the white space that it removes.
  bool accept_closing(std::string_view closing, bool trims_line) {
    const char sign = is_sign(at_) ? peek(at_) : '\0';
    const std::size_t start = sign != '\0' ? at_ + 1 : at_;
    if (!source_.substr(start).starts_with(closing)) return false;
    advance_to(start + closing.size());
    if (sign == '-') advance_to(skip_space(source_, at_));
    if (sign == '\0' && trims_line) accept("\n");
    return true;
  }

  /// Whether a tag of the one word `name` opens at `open`.
  [[nodiscard]] bool is_tag(std::size_t open, std::string_view name) const {
    const std::size_t word = skip_space(source_, open + (is_sign(open + 2) ? 3 : 2));
    if (peek(open + 1) != '%' || !source_.substr(word).starts_with(name)) return false;
    const std::size_t closing = skip_space(source_, word + name.size());
    return source_.substr(is_sign(closing) ? closing + 1 : closing).starts_with("%}");
  }

  void skip_to_closing(std::string_view closing, bool trims_line) {
    const std::size_t end = source_.find(closing, at_);
    if (end == kAbsent) fail(ErrorCode::bad_checkpoint, "'{}' is missing", closing);
    advance_to(end > at_ && is_sign(end - 1) ? end - 1 : end);
    accept_closing(closing, trims_line);
  }

  void comment() { skip_to_closing("#}", true); }

  void raw() {
    skip_to_closing("%}", false);
    std::size_t open = source_.find("{%", at_);
    while (open != kAbsent && !is_tag(open, "endraw")) open = source_.find("{%", open + 1);
    if (open == kAbsent) fail(ErrorCode::bad_checkpoint, "'endraw' is missing");
    data_until(open);
    skip_to_closing("%}", true);
  }

  void code(bool tag) {
    emit(tag ? Kind::tag_begin : Kind::output_begin, tag ? "{%" : "{{");
    const std::string_view closing = tag ? "%}" : "}}";
    const int first_line = line_;
    for (int brackets = 0;;) {
      advance_to(skip_space(source_, at_));
      if (at_ == source_.size()) {
        line_ = first_line;
        fail(ErrorCode::bad_checkpoint, "'{}' is missing", closing);
      }
      const Lexeme end{tag ? Kind::tag_end : Kind::output_end, std::string(closing), line_};
      const char c = peek(at_);
      if (brackets <= 0 && accept_closing(closing, tag)) {
        lexemes_.push_back(end);
        return;
      }
      if (is_letter(c)) {
        name();
      } else if (is_digit(c)) {
        number();
      } else if (c == '"' || c == '\'') {
        string();
      } else {
        symbol();
        brackets +=
            static_cast<int>(c == '(' || c == '[' || c == '{') - static_cast<int>(c == ')' || c == ']' || c == '}');
      }
    }
  }

  void name() {
    const std::size_t start = at_;
    while (is_letter(peek(at_)) || is_digit(peek(at_))) ++at_;
    if (at_ - start > kMaxName) fail(ErrorCode::bad_checkpoint, "a name is longer than {} characters", kMaxName);
    emit(Kind::name, source_.substr(start, at_ - start));
  }

  void number() {
    const std::size_t start = at_;
    const auto digits = [&](std::size_t from) {
      if (!is_digit(peek(from))) return false;
      for (at_ = from; is_digit(peek(at_)) || (peek(at_) == '_' && is_digit(peek(at_ + 1)));) ++at_;
      return true;
    };
    digits(start);
    bool real = false;
    // In `rows.0.1`, the numbers are two indices.
    if (source_[start - 1] != '.') {
      if (peek(at_) == '.') real = digits(at_ + 1);
      if (peek(at_) == 'e' || peek(at_) == 'E') real = digits(at_ + (is_sign(at_ + 1) ? 2 : 1)) || real;
    }
    emit(real ? Kind::real : Kind::integer, source_.substr(start, at_ - start));
    std::erase(lexemes_.back().text, '_');
  }

  void string() {
    std::string text;
    std::size_t end = at_ + 1;
    while (peek(end) != source_[at_]) {
      if (end >= source_.size()) fail(ErrorCode::bad_checkpoint, "a string has no end");
      const char c = source_[end++];
      text += c == '\\' ? unescape(end) : std::string(1, c);
    }
    emit(Kind::string, text);
    advance_to(end + 1);
  }

  /// What the escape after a backslash stands for, as in Python. Moves `at` past it.
  std::string unescape(std::size_t& at) const {
    static constexpr std::string_view kNames = "\\'\"abfnrtv";
    static constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const char c = peek(at);
    if (c == '\n' || kNames.contains(c)) {
      ++at;
      return c == '\n' ? "" : std::string(1, kMeanings[kNames.find(c)]);
    }
    if (c == 'N') fail(ErrorCode::unsupported, "the escape '\\N' is not supported");
    const bool octal = c >= '0' && c <= '7';
    if (!octal && c != 'x' && c != 'u' && c != 'U') return "\\";
    const std::size_t width = octal ? 3 : std::size_t{2} << std::string_view("xuU").find(c);
    if (!octal) ++at;
    const std::string_view digits = source_.substr(at, width);
    std::int32_t code = -1;
    const std::size_t used =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr - digits.data();
    if ((!octal && used != width) || !utf8proc_codepoint_valid(code)) {
      fail(ErrorCode::bad_checkpoint, "the escape '\\{}' names no character", c);
    }
    at += used;
    return to_utf8(code);
  }

  void symbol() {
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (accept(pair)) return emit(Kind::symbol, pair);
    }
    const std::string_view single = source_.substr(at_, character_at(source_, at_).size);
    emit(Kind::symbol, single);
    at_ += single.size();
  }

  std::string_view source_;
  int& line_;
  std::size_t at_ = 0;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source, int& line) { return Lexer(normalize_lines(source), line).run(); }

}  // namespace simak::text::jinja
