#include "reply.h"

#include <fmt/format.h>

#include <utility>

namespace simak::cli {

Reply::Reply(std::string& out, bool json, NpyWriter* npy, bool one_line) : out_(out), npy_(npy), one_line_(one_line) {
  if (json) json_.emplace(out);
}

void Reply::raw_field(std::string_view name, std::string_view json) {
  if (json_) json_->raw_field(name, json);
}

void Reply::text(std::string_view text) {
  if (!plain()) return;
  for (const char c : text) {
    if (one_line_ && (c == '\n' || c == '\r')) {
      out_ += c == '\n' ? "\\n" : "\\r";
    } else {
      out_ += c;
    }
  }
}

void Reply::document(std::string bytes) {
  if (!plain()) return;
  is_document_ = true;
  out_.empty() ? out_ = std::move(bytes) : out_ += bytes;
}

void Reply::item(std::string_view text, float score) {
  if (!plain()) return;
  if (std::exchange(has_item_, true)) out_ += '\t';
  for (const char c : text) out_ += c == '\t' || c == '\n' || c == '\r' ? ' ' : c;
  out_ += fmt::format(" ({:.4f})", score);
}

void Reply::row(const std::vector<float>& values) {
  numbers(values);
  if (npy_ != nullptr) npy_->add_row(values);
  has_row_ = true;
}

void Reply::usage(const Usage& usage) {
  if (json_) wire::write(*json_, usage);
  note_truncation(usage);
}

void Reply::note_truncation(const Usage& usage) {
  if (usage.truncated_tokens == 0) return;
  note("truncated: " + std::to_string(usage.truncated_tokens) + " of the input's tokens were cut off");
}

void Reply::close() {
  if (json_) json_->close();
  if (npy_ == nullptr) {
    if (!is_document_) out_ += '\n';
  } else if (!has_row_) {
    npy_->skip_row();
  }
}

}  // namespace simak::cli
