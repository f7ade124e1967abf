#include "reader.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace simak::cli {
namespace {

constexpr std::size_t kLongestLine = std::size_t{128} << 20;  // Twice what a tokenizer takes, for JSON's escapes.
constexpr auto kNone = std::string_view::npos;
constexpr std::string_view kSpace = " \t\r\n\f\v";

[[noreturn]] void fail_to_read(const std::string& name, int error) {
  throw Error(ErrorCode::io_failure, fmt::format("cannot read {}: {}", name, std::strerror(error)));
}

/// Drops a byte-order mark, which joined files have on later lines too, and line ends at the end.
std::string_view trim(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(0, text.find_last_not_of("\r\n") + 1);
}

/// The first two characters that are not white space.
std::string opening(std::string_view line) {
  std::string start;
  for (auto at = line.find_first_not_of(kSpace); at != kNone && start.size() < 2;
       at = line.find_first_not_of(kSpace, at + 1)) {
    start += line[at];
  }
  return start;
}

}  // namespace

Reader::Reader(const IoSettings& settings, Stdin standard_input)
    : texts_(settings.texts), format_(settings.input_format) {
  if (!texts_.empty()) {
    if (settings.input || format_) throw UsageError("give either TEXT, or --input and --input-format");
    size_ = texts_.size();
    return;
  }
  document_ = standard_input == Stdin::document && !settings.input && !format_;
  descriptor_ = STDIN_FILENO;
  if (settings.input && *settings.input != "-") {
    name_ = *settings.input;
    descriptor_ = open(name_.c_str(), O_RDONLY | O_CLOEXEC);
    if (!format_ && (name_.ends_with(".jsonl") || name_.ends_with(".ndjson") || name_.ends_with(".json"))) {
      format_ = InputFormat::jsonl;
    }
  }
  format_is_given_ = format_.has_value();
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) fail_to_read(name_, errno);
  if (S_ISDIR(status.st_mode)) fail_to_read(name_, EISDIR);
  if (S_ISREG(status.st_mode) && status.st_size > 0) size_ = status.st_size;
}

Reader::~Reader() {
  if (descriptor_ > STDIN_FILENO) close(descriptor_);
}

bool Reader::finished() const {
  if (!texts_.empty()) return std::cmp_equal(count_, texts_.size());
  return document_ ? count_ > 0 : at_end_ && start_ == buffer_.size();
}

bool Reader::interactive() const { return isatty(descriptor_) != 0; }

std::string Reader::place(std::int64_t number) const {
  if (lone()) return {};
  return texts_.empty() ? fmt::format("{}, line {}: ", name_, number) : fmt::format("input {}: ", number);
}

std::optional<Line> Reader::next() {
  if (finished()) return {};
  if (!texts_.empty()) {
    Record record = Record::from_text(texts_[static_cast<std::size_t>(count_)]);
    return Line{++count_, 1, std::move(record)};
  }
  const auto find_end = [this] { return document_ ? kNone : buffer_.find('\n', scanned_); };
  std::size_t end = find_end();
  for (; end == kNone && !at_end_; end = find_end()) {
    scanned_ = buffer_.size();
    if (scanned_ - start_ > kLongestLine) {
      throw Error(ErrorCode::bad_request, fmt::format("{} has an input of more than {} bytes", name_, kLongestLine));
    }
    if (!fill({})) return {};
  }
  if (finished()) return {};
  const std::string_view bytes = std::string_view(buffer_).substr(start_, end == kNone ? kNone : end + 1 - start_);
  scanned_ = start_ += bytes.size();
  if (count_ == 0 && (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))) {
    throw Error(ErrorCode::bad_request, name_ + " is UTF-16 text; save it as UTF-8");
  }
  if (bytes.find('\0') != kNone) {
    return Line{++count_, bytes.size(), Record::faulty("a NUL byte, so this is UTF-16 or not text; save it as UTF-8")};
  }
  return Line{++count_, bytes.size(), document_ ? read_document(bytes) : read_line(trim(bytes))};
}

bool Reader::fill(std::chrono::milliseconds timeout) {
  if (finished()) return false;
  pollfd wanted{.fd = descriptor_, .events = POLLIN};
  if (poll(&wanted, 1, static_cast<int>(timeout.count())) <= 0) return false;
  std::array<char, 1 << 16> block;
  const ssize_t count = read(descriptor_, block.data(), block.size());
  if (count < 0) {
    if (errno == EINTR || errno == EAGAIN) return false;
    fail_to_read(name_, errno);
  }
  buffer_.erase(0, start_);
  scanned_ -= std::exchange(start_, 0);
  buffer_.append(block.data(), static_cast<std::size_t>(count));
  at_end_ = count == 0;
  return true;
}

Record Reader::read_document(std::string_view bytes) const {
  bytes = trim(bytes);
  if (opening(bytes).empty()) return Record::faulty(name_ + " is empty; give a TEXT or --input FILE");
  std::string text;
  for (const char c : bytes) {
    if (c == '\n' && text.ends_with('\r')) text.pop_back();
    text += c;
  }
  return Record::from_text(std::move(text));
}

std::optional<Record> Reader::read_line(std::string_view line) {
  const std::string start = opening(line);
  if (start.empty()) return {};
  if (format_ == InputFormat::jsonl) return Record::from_json(line);
  if (line.find('\r') != kNone) {
    return Record::faulty("a carriage return that may or may not end a line; end lines with LF or CRLF");
  }

  if (!format_) {
    // The start of JSON that is spread over many lines: none of them must pass for text.
    if (start == "{" || start == "[") format_ = InputFormat::jsonl;
    if (format_ || start == "{\"" || start == "{'" || start == "[{" || start == "[\"") {
      Record record = Record::from_json(line);
      if (record.has_input_field()) format_ = InputFormat::jsonl;
      return record;
    }
    format_ = InputFormat::text;
  }
  if (!format_is_given_ && start == "{\"" && Record::from_json(line).has_input_field()) {
    return Record::faulty("a JSON Lines object among lines of text; say which is meant with --input-format text|jsonl");
  }
  return Record::from_text(std::string(line));
}

std::string required(const Record& record, const char* field, const std::optional<std::string>& option) {
  if (record.is_text()) (void)record.text();  // A faulty line says what is wrong with it.
  if (auto value = record.setting(field, option)) return std::move(*value);
  if (record.is_text())
    throw UsageError(fmt::format("--{0} is required, unless JSON Lines give a \"{0}\" each", field));
  throw Error(ErrorCode::bad_request, fmt::format("the JSON object has no \"{0}\", and there is no --{0}", field));
}

}  // namespace simak::cli
