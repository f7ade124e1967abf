#include "hub/model_id.h"

#include <algorithm>

namespace simak::hub {
namespace {

bool is_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_'; }

bool is_name(std::string_view name) {
  return !name.empty() && name.size() <= 96 && is_word(name.front()) && is_word(name.back()) &&
         std::ranges::all_of(name, [](char c) { return is_word(c) || c == '-' || c == '.'; }) && !name.contains("--") &&
         !name.contains("..");
}

}  // namespace

std::optional<ModelId> ModelId::parse(std::string_view text) {
  const std::size_t at = text.find('@');
  const std::string_view repo = text.substr(0, at);
  const std::string_view revision = at == std::string_view::npos ? "main" : text.substr(at + 1);
  const std::size_t slash = repo.find('/');
  if (!is_name(repo.substr(0, slash)) || !is_inner_path(revision)) return std::nullopt;
  if (slash != std::string_view::npos && !is_name(repo.substr(slash + 1))) return std::nullopt;
  return ModelId{std::string(repo), std::string(revision)};
}

bool is_hash(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_inner_path(std::string_view path) {
  const std::string closed = "/" + std::string(path) + "/";
  const auto holds = [&](const char* part) { return closed.contains(part); };
  return !holds("//") && !holds("/./") && !holds("/../") &&
         std::ranges::none_of(path, [](unsigned char c) { return c < ' '; });
}

}  // namespace simak::hub
