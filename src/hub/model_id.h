#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace simak::hub {

struct ModelId {
  std::string repo;      ///< `org/name`, or an old model's bare name.
  std::string revision;  ///< A branch, a tag, a commit or `refs/pr/N`.

  /// Nothing unless `text` is `repo[@revision]` by the hub's rules.
  static std::optional<ModelId> parse(std::string_view text);
};

/// Whether `text` is so many lower-case hexadecimal digits.
bool is_hash(std::string_view text, std::size_t digits);
inline bool is_commit(std::string_view text) { return is_hash(text, 40); }

/// Whether `path`, joined to a folder, names something inside it.
bool is_inner_path(std::string_view path);

}  // namespace simak::hub
