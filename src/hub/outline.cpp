#include "hub/outline.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "base/fail.h"
#include "hub/selection.h"

namespace simak::hub {
namespace {

bool has_whole_header(std::string_view start) {
  std::uint64_t length = 0;
  if (start.size() < sizeof length) return false;
  std::memcpy(&length, start.data(), sizeof length);
  return start.size() - sizeof length >= length;
}

}  // namespace

Outline::Outline() {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "simak-XXXXXX";
  if (error) fail(ErrorCode::io_failure, "there is no folder for temporary files ({}); set TMPDIR", error.message());
  if (mkdtemp(name.data()) == nullptr) fail(ErrorCode::io_failure, "cannot make {}: {}", name, std::strerror(errno));
  folder_ = name;
}

Outline::~Outline() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

bool Outline::fetch(Client& client, const std::string& commit, const Listing& listing) {
  bool has_pickle = false;
  const bool has_weights = select_files(listing, Files::all, folder_, [&](const std::string& path) {
    const std::filesystem::path file = folder_ / path;
    const bool is_weights = path.ends_with(".safetensors");
    const bool is_needed =
        is_weights || path.ends_with(".index.json") || file.filename() == "config.json" || path == "modules.json";
    has_pickle = has_pickle || path.ends_with(".bin");
    if (!is_needed || !listing.contains(path)) return false;
    std::error_code error;
    create_directories(file.parent_path(), error);
    const std::string start = client.peek(commit, path, is_weights ? has_whole_header : nullptr);
    if (!(std::ofstream(file, std::ios::binary) << start << std::flush))
      fail(ErrorCode::io_failure, "cannot write {}", file.string());
    if (is_weights && has_whole_header(start)) resize_file(file, listing.at(path).size, error);
    if (error) fail(ErrorCode::io_failure, "cannot write {}: {}", file.string(), error.message());
    return true;
  });
  return has_weights && !has_pickle;
}

}  // namespace simak::hub
