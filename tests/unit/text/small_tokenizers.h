#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "support/expect.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

namespace simak::test {

inline text::Tokenizer tokenizer_from(std::string_view json, std::string_view config = "{}") {
  const TempFolder folder;
  folder.write("tokenizer.json", json);
  folder.write("tokenizer_config.json", config);
  return text::Tokenizer(folder.path());
}

/// A vocabulary whose first 256 ids are the bytes, spelled by `spell`, and whose next ones are `tokens`.
template <class Spell>
std::string bytes_then(Spell spell, const std::vector<std::string>& tokens) {
  std::string json;
  for (std::size_t id = 0; id < 256 + tokens.size(); ++id) {
    const std::string token = id < 256 ? spell(id) : tokens[id - 256];
    const char* escape = token == "\"" || token == "\\" ? "\\" : "";
    json += fmt::format(R"({}"{}{}": {})", id == 0 ? "" : ",", escape, token, id);
  }
  return "{" + json + "}";
}

/// GPT-2's kind. After the bytes come "qq", "one", " EN", "Ding" and the special "<end>".
inline text::Tokenizer byte_level_tokenizer() {
  const auto spell = [](std::size_t byte) { return std::string(text::spelling_of_byte(static_cast<char>(byte))); };
  return tokenizer_from(R"({"added_tokens": [{"id": 260, "content": "<end>", "special": true, "normalized": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}, "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": ["q q"], "vocab": )" +
                        bytes_then(spell, {"qq", "one", "ĠEN", "Ding"}) + "}}");
}

/// Llama 2's kind, with the same ids.
inline text::Tokenizer byte_fallback_tokenizer() {
  const auto spell = [](std::size_t byte) { return fmt::format("<0x{:02X}>", byte); };
  return tokenizer_from(R"({"added_tokens": [{"id": 260, "content": "<end>", "special": true}],
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
    "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
      {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
    "model": {"type": "BPE", "byte_fallback": true, "merges": [["q", "q"]], "vocab": )" +
                        bytes_then(spell, {"qq", "one", "▁EN", "Ding", "<end>", "q", "▁"}) + "}}");
}

inline constexpr Token kQq = 256;
inline constexpr Token kOne = 257;
inline constexpr Token kSpaceEn = 258;
inline constexpr Token kDing = 259;
inline constexpr Token kEnd = 260;

}  // namespace simak::test
