#include "checkpoint/weight_cache.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <random>
#include <sstream>

#include "base/fail.h"

namespace simak {
namespace {

namespace fs = std::filesystem;

/// Raise it with any change to what a model's weights become: a layout (of 16 bits too), a choice of bits, a
/// transform at load.
constexpr int kPackingVersion = 3;
constexpr double kDefaultGigabytes = 20;
/// Weights of 16 bits are quick to pack and large to keep. A few are not worth a file, and many would crowd out others.
constexpr double kFewestPlainBytes = 16e6;
constexpr double kLargestPlainShare = 0.25;

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// Empty if there is no place for it.
fs::path cache_folder() {
  if (const fs::path own = setting("SIMAK_CACHE"); !own.empty()) return own;
  if (const fs::path shared = setting("XDG_CACHE_HOME"); !shared.empty()) return shared / "simak";
  return setting("HOME").empty() ? fs::path() : fs::path(setting("HOME")) / ".cache/simak";
}

double most_bytes() {
  const std::string text = setting("SIMAK_CACHE_GB");
  double gigabytes = kDefaultGigabytes;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, gigabytes).ptr != end || !(gigabytes >= 0)) {
    fail(ErrorCode::bad_request, "SIMAK_CACHE_GB must be a number of gigabytes, not {:?}", text);
  }
  return gigabytes * 1e9;
}

/// The time of the last change is one that no program can set back.
std::string stamp_of(const fs::path& file) {
  struct stat status{};
  stat(file.c_str(), &status);
  return fmt::format("{:?} {} {} {}.{}\n", file.filename().string(), status.st_size, status.st_ino,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

struct CacheFile {
  fs::file_time_type used;
  std::uint64_t size;
  fs::path path;
};

/// With those that are being written, or that a killed process left. The one used last comes first.
std::vector<CacheFile> cache_files() {
  std::vector<CacheFile> files;
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(cache_folder(), error)) {
    if (file.path().extension() != ".simak-weights") continue;
    const CacheFile found{file.last_write_time(error), file.file_size(error), file.path()};
    if (!error) files.push_back(found);
  }
  std::ranges::sort(files, std::greater(), &CacheFile::used);
  return files;
}

}  // namespace

WeightCache::WeightCache(const fs::path& folder, const Options& options, const std::string& layout,
                         const std::set<fs::path>& sources, int threads)
    : is_quantised_(options.precision == Precision::int8 || options.precision == Precision::int4), threads_(threads) {
  std::string& description = current_.description;
  description = fmt::format("{}\n{}\n{}\n", name_of(options.precision), canonical(folder).string(),
                            options.adapter.empty() ? "" : canonical(options.adapter).string());
  description += layout + "\n";
  if (most_bytes() == 0 || cache_folder().empty()) return;
  path_ = cache_folder() / fmt::format("{:016x}.simak-weights", std::hash<std::string>()(description));
  description += fmt::format("{} {}\n", SIMAK_VERSION, kPackingVersion);
  for (const fs::path& source : sources) description += stamp_of(source);
  if (auto file = PackedFile::map(path_, description, threads)) stored_ = std::move(file->weights);
}

Memory WeightCache::next(PackedBytes wanted, const std::function<Memory()>& make) {
  const std::size_t i = current_.weights.size();
  changed_ = changed_ || i >= stored_.size() || stored_[i].shape != wanted.shape || stored_[i].size != wanted.size;
  wanted.bytes = changed_ ? make() : stored_[i].bytes;
  return current_.weights.emplace_back(std::move(wanted)).bytes;
}

void WeightCache::save() const {
  if (path_.empty()) return;
  if (changed_) write();
  // Also after writing, since the file system's own clock is coarser.
  std::error_code ignored;
  last_write_time(path_, fs::file_time_type::clock::now(), ignored);
}

void WeightCache::write() const {
  std::error_code ignored;
  const auto size = static_cast<double>(current_.size());
  double room = most_bytes() - size;
  remove(path_, ignored);
  if (room < 0 || (!is_quantised_ && (size < kFewestPlainBytes || size > kLargestPlainShare * most_bytes()))) return;
  const fs::path folder = path_.parent_path();
  // The weights are as private as the files that they came from may be.
  if (create_directories(folder, ignored)) permissions(folder, fs::perms::owner_all, ignored);
  for (const CacheFile& file : cache_files()) {
    room -= static_cast<double>(file.size);
    if (room < 0) remove(file.path, ignored);
  }
  if (space(folder, ignored).available / 2 < current_.size()) return;
  const fs::path partial = folder / fmt::format("partial-{:08x}.simak-weights", std::random_device()());
  if (current_.write(partial, threads_)) rename(partial, path_, ignored);
  remove(partial, ignored);
}

std::vector<CachedWeights> WeightCache::entries() {
  std::vector<CachedWeights> entries;
  for (const CacheFile& file : cache_files()) {
    CachedWeights& entry = entries.emplace_back(CachedWeights{.file = file.path.string(), .bytes = file.size});
    std::istringstream lines(PackedFile::description_of(file.path).value_or(""));
    for (std::string* field : {&entry.precision, &entry.model, &entry.adapter}) std::getline(lines, *field);
  }
  return entries;
}

void WeightCache::clear() {
  for (const CacheFile& file : cache_files()) {
    std::error_code error;
    remove(file.path, error);
    if (error) fail(ErrorCode::io_failure, "cannot remove {}: {}", file.path.string(), error.message());
  }
}

}  // namespace simak
