#include "hub/partial_blob.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <rhash.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <mutex>

#include "base/fail.h"

namespace simak::hub {
namespace {

namespace fs = std::filesystem;

rhash start_hash(const RepoFile& file) {
  static std::once_flag once;
  std::call_once(once, rhash_library_init);
  rhash hash = rhash_init(file.sha256.empty() ? RHASH_SHA1 : RHASH_SHA256);
  if (hash == nullptr) throw std::bad_alloc();
  return hash;
}

void require_space(const fs::path& folder, std::uint64_t bytes) {
  std::error_code error;
  const fs::space_info disk = space(folder, error);
  // Some network file systems report no capacity at all.
  if (error || disk.capacity == 0 || disk.available >= bytes) return;
  fail(ErrorCode::io_failure, "the disk of {} has {} MB free, and {} MB are needed; make room, or set HF_HOME",
       folder.string(), disk.available / 1'000'000, bytes / 1'000'000 + 1);
}

}  // namespace

void fail_writing(const fs::path& path, int error) {
  fail(ErrorCode::io_failure, "cannot write {}: {}; HF_HOME sets where models are kept", path.string(),
       std::generic_category().message(error));
}

PartialBlob::PartialBlob(fs::path path, RepoFile file)
    : path_(std::move(path)), file_(std::move(file)), hash_(start_hash(file_), rhash_free) {
  std::error_code absent;
  const std::uint64_t found = file_size(path_, absent);
  size_ = absent || found > file_.size ? 0 : found;
  require_space(path_.parent_path(), file_.size - size_);
  restart_hash();
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | (size_ == 0 ? O_TRUNC : 0), 0666);
  if (descriptor_ < 0) fail_writing(path_, errno);
  // If this fails, so does `verify`.
  if (size_ > 0) rhash_update_fd(hash_.get(), descriptor_, size_);
}

PartialBlob::~PartialBlob() {
  close(descriptor_);
  if (size_ == 0) unlink(path_.c_str());
}

void PartialBlob::restart_hash() {
  rhash_reset(hash_.get());
  if (!file_.sha256.empty()) return;
  const std::string git_header = fmt::format("blob {}", file_.size);
  rhash_update(hash_.get(), git_header.c_str(), git_header.size() + 1);
}

void PartialBlob::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_writing(path_, errno);
    rhash_update(hash_.get(), bytes.data(), count);
    size_ += count;
    bytes.remove_prefix(count);
  }
}

void PartialBlob::clear() {
  if (ftruncate(descriptor_, 0) != 0) fail_writing(path_, errno);
  size_ = 0;
  restart_hash();
}

bool PartialBlob::verify() {
  std::array<char, 65> digits{};
  rhash_final(hash_.get(), nullptr);
  const std::size_t length = rhash_print(digits.data(), hash_.get(), 0, RHPR_HEX);
  return file_.etag() == std::string_view(digits.data(), length);
}

void PartialBlob::publish(const fs::path& blob) {
  // Synced first, or a power cut could leave a blob with the right name and size but not the content.
  if (fdatasync(descriptor_) != 0 || std::rename(path_.c_str(), blob.c_str()) != 0) fail_writing(blob, errno);
}

}  // namespace simak::hub
