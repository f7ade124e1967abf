#include "target.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace simak::fuzz {
namespace {

namespace fs = std::filesystem;

/// An input never chooses a place outside the folder that it is given.
bool stays_inside(std::string_view name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  const auto is_allowed = [&](char c) { return is_plain(c) || c == '.' || c == '/'; };
  return !name.empty() && name.size() < 100 && is_plain(name.front()) && is_plain(name.back()) &&
         !name.contains("..") && std::ranges::all_of(name, is_allowed);
}

fs::path folder_in(const char* variable) {
  const char* folder = std::getenv(variable);
  require(folder != nullptr, "use scripts/fuzz, which prepares the folders");
  return folder;
}

}  // namespace

Parts split(std::string_view input) {
  Parts parts;
  for (std::size_t at = input.find(kPartMark); at != std::string_view::npos;) {
    const std::size_t start = at + kPartMark.size();
    at = input.find(kPartMark, start);
    const std::string_view whole = input.substr(start, at - start);
    const std::size_t line = whole.find('\n');
    if (line != std::string_view::npos) parts.emplace(whole.substr(0, line), whole.substr(line + 1));
  }
  return parts;
}

std::string_view part(const Parts& parts, std::string_view name) {
  const auto found = parts.find(name);
  return found == parts.end() ? std::string_view("") : found->second;
}

void require(bool holds, std::string_view what) {
  if (holds) return;
  std::printf("FINDING: %s\n", std::string(what).c_str());
  std::fflush(stdout);
  std::abort();
}

void attempt(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    require(*error.what() != 0, "an error has no message");
  }
}

fs::path prepared(std::string_view kind, std::string_view name) {
  fs::path folder = folder_in("SIMAK_FUZZ_PREPARED") / kind / name;
  if (!stays_inside(name) || name.contains('/') || !is_directory(folder)) {
    throw Error(ErrorCode::bad_request, "there is no such folder");
  }
  return folder;
}

fs::path write_folder(const Parts& parts, const fs::path& base) {
  fs::path folder = folder_in("SIMAK_FUZZ_SCRATCH") / "model";
  remove_all(folder);
  create_directory(folder);
  if (!base.empty()) copy(base, folder, fs::copy_options::recursive);
  for (const auto& [name, bytes] : parts) {
    if (!name.contains('.') || !stays_inside(name)) continue;
    std::error_code ignored;  // One part may name another as its folder.
    create_directories((folder / name).parent_path(), ignored);
    std::ofstream(folder / name, std::ios::binary) << bytes;
  }
  return folder;
}

}  // namespace simak::fuzz
