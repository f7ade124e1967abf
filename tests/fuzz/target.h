#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "simak/error.h"

namespace simak::fuzz {

/// An input is some named parts, most of them files. This and a name make the line that begins each.
inline constexpr std::string_view kPartMark = "\n--8<-- ";
using Parts = std::map<std::string, std::string, std::less<>>;

Parts split(std::string_view input);
/// Empty if there is none.
std::string_view part(const Parts& parts, std::string_view name);

/// Makes `run` known under `name`. It may throw `Error`; anything else that goes wrong is a finding.
struct Target {
  using Run = void (*)(const Parts&);
  Target(const char* name, Run run) noexcept;
};

/// Reports a finding unless `holds`.
void require(bool holds, std::string_view what);

/// Runs `action`, which may be refused.
void attempt(const std::function<void()>& action);

/// A folder of seeds.py, such as "tokenizers/qwen". Any other name is refused.
std::filesystem::path prepared(std::string_view kind, std::string_view name);

/// A folder with the files of `base`, if there is one, and over those each part whose name has a dot. The next call
/// replaces it.
std::filesystem::path write_folder(const Parts& parts, const std::filesystem::path& base = {});

}  // namespace simak::fuzz
