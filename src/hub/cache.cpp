#include "hub/cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>

#include "base/file.h"
#include "hub/model_id.h"

namespace simak::hub {
namespace {

namespace fs = std::filesystem;

/// Tells backup programs to pass the cache by.
constexpr std::string_view kCacheTag = "Signature: 8a477f597d28d172789f06886806bc55\n";

void make_folder(const fs::path& folder) {
  std::error_code error;
  create_directories(folder, error);
  if (error) fail_writing(folder, error.value());
}

/// The lock that `huggingface_hub` holds while it writes a blob. It ends with the process, however that ends.
class BlobLock {
 public:
  explicit BlobLock(const fs::path& path) {
    make_folder(path.parent_path());
    struct stat status{};
    // Python may delete the file as it lets go, and a lock on a deleted file excludes nobody.
    do {
      if (descriptor_ >= 0) close(descriptor_);
      descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
      if (descriptor_ < 0) fail_writing(path, errno);
      do {
        is_held_ = flock(descriptor_, LOCK_EX) == 0;
      } while (!is_held_ && errno == EINTR);
    } while (is_held_ && fstat(descriptor_, &status) == 0 && status.st_nlink == 0);
  }
  BlobLock(const BlobLock&) = delete;
  BlobLock& operator=(const BlobLock&) = delete;
  ~BlobLock() { close(descriptor_); }

  /// False on a file system without locks.
  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  int descriptor_ = -1;
  bool is_held_ = false;
};

std::string unique_suffix() { return fmt::format(".{:08x}", std::random_device()()); }

std::string read_if_present(const fs::path& path) {
  std::error_code ignored;
  return is_regular_file(path, ignored) ? read_file(path) : "";
}

void write_atomically(const fs::path& path, std::string_view text) {
  make_folder(path.parent_path());
  const fs::path temporary = path.string() + unique_suffix() + ".tmp";
  std::ofstream out(temporary, std::ios::binary);
  out << text;
  out.close();
  if (out && std::rename(temporary.c_str(), path.c_str()) == 0) return;
  const int error = errno;
  unlink(temporary.c_str());
  fail_writing(path, error);
}

/// People edit small files such as config.json in place, so those only have to be there.
bool is_intact(const fs::path& path, const RepoFile& file) {
  std::error_code error;
  const std::uint64_t size = file_size(path, error);
  return !error && (size == file.size || (file.sha256.empty() && size > 0));
}

std::string folder_name(std::string repo) {
  if (const std::size_t slash = repo.find('/'); slash != std::string::npos) repo.replace(slash, 1, "--");
  return "models--" + repo;
}

}  // namespace

RepoCache::RepoCache(const fs::path& root, const std::string& repo) : root_(root), folder_(root / folder_name(repo)) {}

fs::path RepoCache::snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

std::optional<std::string> RepoCache::commit_of(const std::string& revision) const {
  std::string commit = is_commit(revision) ? revision : read_if_present(folder_ / "refs" / revision);
  if (commit.ends_with('\n')) commit.pop_back();
  std::error_code ignored;
  return is_commit(commit) && is_directory(snapshot(commit), ignored) ? std::optional(commit) : std::nullopt;
}

void RepoCache::store_revision(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_atomically(folder_ / "refs" / revision, commit);
}

std::optional<Listing> RepoCache::listing(const std::string& commit) const {
  return read_stored_listing(read_if_present(folder_ / "trees" / (commit + ".json")));
}

void RepoCache::store_listing(const std::string& commit, const Listing& listing) const {
  // Python calls a repository without this folder corrupted.
  make_folder(folder_ / "snapshots");
  // A cache that cannot be written to may still hold the whole model.
  if (access(folder_.c_str(), W_OK) != 0) return;
  write_atomically(folder_ / "trees" / (commit + ".json"), write_stored_listing(listing));
  if (access((root_ / "CACHEDIR.TAG").c_str(), F_OK) != 0) std::ofstream(root_ / "CACHEDIR.TAG") << kCacheTag;
}

Listing RepoCache::present_files(const std::string& commit) const {
  Listing files;
  const fs::path folder = snapshot(commit);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (!entry->is_directory(error)) files[entry->path().lexically_relative(folder)] = {};
  }
  return files;
}

bool RepoCache::has(const std::string& commit, const std::string& path, const RepoFile& file) const {
  return is_intact(snapshot(commit) / path, file);
}

void RepoCache::add(const std::string& commit, const std::string& path, const RepoFile& file,
                    const std::function<void(PartialBlob&)>& download) const {
  const BlobLock lock(root_ / ".locks" / folder_.filename() / (file.etag() + ".lock"));
  if (has(commit, path, file)) return;
  const fs::path blob = folder_ / "blobs" / file.etag();
  if (!is_intact(blob, file)) {
    make_folder(blob.parent_path());
    // A fixed name lets the next run resume, but is safe only under the lock.
    PartialBlob partial(blob.string() + (lock.is_held() ? "" : unique_suffix()) + ".incomplete", file);
    download(partial);
    partial.publish(blob);
  }
  const fs::path link = snapshot(commit) / path;
  make_folder(link.parent_path());
  unlink(link.c_str());
  if (symlink(blob.lexically_relative(link.parent_path()).c_str(), link.c_str()) == 0 || errno == EEXIST) return;
  // Where the file system has no links, the snapshot holds the file itself.
  if ((errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) || std::rename(blob.c_str(), link.c_str()) != 0) {
    fail_writing(link, errno);
  }
}

}  // namespace simak::hub
