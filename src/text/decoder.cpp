#include "text/decoder.h"

#include <charconv>
#include <utility>

#include "base/fail.h"
#include "text/limits.h"
#include "text/pre_tokenizer.h"
#include "text/unicode.h"

namespace simak::text {
namespace {

void read_wordpiece(const Config& step, Decoder& decoder) {
  decoder.spaced = true;
  decoder.continuation_prefix = step["prefix"].text("##");
  if (!step["cleanup"].flag(true)) return;
  decoder.replacements = {{" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
                          {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
                          {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
}

/// `fused` says that an earlier step has joined tokens. Steps in an order that `Decoder` cannot express are refused.
void read_step(const Config& step, Decoder& decoder, bool& fused) {
  check_steps(decoder.replacements.size(), step);
  const std::string type = step["type"].text();
  const bool on_tokens = !fused && decoder.bytes == Decoder::Bytes::none;
  if (type == "Sequence") {
    for (const Config& inner : step["decoders"].items()) read_step(inner, decoder, fused);
  } else if (type == "WordPiece" && on_tokens && decoder.replacements.empty()) {
    read_wordpiece(step, decoder);
  } else if (type == "Metaspace" && on_tokens) {
    const Metaspace metaspace(step);
    decoder.replacements.push_back({metaspace.sign, " ", metaspace.prepend != Metaspace::Prepend::never});
  } else if (type == "Replace" && on_tokens && !step["pattern"]["String"].text("").empty()) {
    decoder.replacements.push_back({step["pattern"]["String"].text(), step["content"].text()});
  } else if (type == "ByteLevel" && on_tokens) {
    decoder.bytes = Decoder::Bytes::byte_level;
    fused = true;
  } else if (type == "ByteFallback" && on_tokens) {
    decoder.bytes = Decoder::Bytes::byte_fallback;
  } else if (type == "Fuse") {
    fused = true;
  } else if (type == "Strip" && fused && step["content"].text() == " " && step["stop"].integer(0) == 0) {
    decoder.leading_spaces_dropped = step["start"].integer();
  } else {
    fail(ErrorCode::unsupported, "{} is a {} decoder that simak does not support", step.where(), type);
  }
}

void replace_all(std::string& text, std::string_view from, std::string_view to, std::size_t most) {
  std::string out;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.find(from, done)) != std::string::npos; done = at + from.size()) {
    out.append(text, done, at - done).append(to);
    check_growth(out.size() + text.size() - at - from.size(), most);
  }
  if (done > 0) text = std::move(out.append(text, done));
}

/// The byte of a token such as <0x0A>.
std::optional<char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return {};
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return {};
  return static_cast<char>(byte);
}

std::string byte_level_bytes(std::string_view token) {
  std::string bytes;
  for (std::size_t at = 0; at < token.size();) {
    const int byte = byte_spelled_by(next_character(token, at));
    if (byte < 0) return std::string(token);  // An added token, which is spelled as it reads.
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

Decoder Decoder::read(const Config& decoder) {
  Decoder result{.spaced = !decoder};
  bool fused = false;
  if (decoder) read_step(decoder, result, fused);
  return result;
}

std::string Decoder::respelled(std::string_view token, bool first) const {
  std::string text(token);
  if (spaced && !first) {
    const bool continues = continuation_prefix && text.starts_with(*continuation_prefix);
    continues ? text.erase(0, continuation_prefix->size()) : text.insert(0, " ");
  }
  for (const auto& [from, to, dropped] : replacements) {
    replace_all(text, from, first && dropped ? "" : to, most_grown(token.size()));
  }
  return text;
}

std::string Decoder::bytes_of(std::string_view token) const {
  std::string text = respelled(token, false);
  if (bytes == Bytes::byte_level) return byte_level_bytes(text);
  if (const auto byte = fallback_byte(text); byte && bytes == Bytes::byte_fallback) return {*byte};
  return text;
}

DecodeStream::DecodeStream(const Decoder& decoder, bool continued)
    : decoder_(&decoder),
      started_(continued),
      has_text_(continued),
      spaces_to_drop_(continued ? 0 : decoder.leading_spaces_dropped) {}

void DecodeStream::push(std::string_view token, std::string& out) {
  const std::string text = decoder_->respelled(token, !std::exchange(started_, true));
  if (decoder_->bytes == Decoder::Bytes::byte_level) {
    push_byte_level(text, out);
  } else if (const auto byte = fallback_byte(text); byte && decoder_->bytes == Decoder::Bytes::byte_fallback) {
    bytes_ += *byte;
    valid_ += valid_prefix(std::string_view(bytes_).substr(valid_));
  } else {
    end_bytes(out);
    emit(text, out);
  }
}

void DecodeStream::finish(std::string& out) { end_bytes(out); }

std::string_view DecodeStream::tentative() const { return valid_ == bytes_.size() ? bytes_ : std::string_view(); }

void DecodeStream::push_byte_level(std::string_view token, std::string& out) {
  bytes_ += byte_level_bytes(token);
  std::string_view rest = bytes_;
  while (!rest.empty()) {
    const std::size_t valid = valid_prefix(rest);
    emit(rest.substr(0, valid), out);
    rest.remove_prefix(valid);
    if (rest.empty() || first_sequence(rest).kind == Sequence::Kind::unfinished) break;
    emit(kReplacementCharacter, out);
    rest.remove_prefix(first_sequence(rest).size);
  }
  bytes_.erase(0, bytes_.size() - rest.size());
}

void DecodeStream::end_bytes(std::string& out) {
  if (valid_ == bytes_.size()) {
    emit(bytes_, out);
  } else {
    // One bad byte spoils the whole run of byte tokens, which is why the run is held back until it ends.
    const std::size_t marks = decoder_->bytes == Decoder::Bytes::byte_fallback ? bytes_.size() : 1;
    for (std::size_t i = 0; i < marks; ++i) emit(kReplacementCharacter, out);
  }
  bytes_.clear();
  valid_ = 0;
}

void DecodeStream::emit(std::string_view text, std::string& out) {
  for (; spaces_to_drop_ > 0 && text.starts_with(' '); --spaces_to_drop_) text.remove_prefix(1);
  if (decoder_->trimmed && !has_text_) text.remove_prefix(skip_whitespace(text, 0));
  if (text.empty()) return;
  spaces_to_drop_ = 0;
  has_text_ = true;
  const std::size_t size = decoder_->trimmed ? size_without_trailing_whitespace(text) : text.size();
  if (size > 0) out.append(std::exchange(trailing_space_, {})).append(text.substr(0, size));
  trailing_space_ += text.substr(size);
}

}  // namespace simak::text
