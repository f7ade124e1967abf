#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/fail.h"

namespace simak {

// O_NONBLOCK, so that a named pipe is refused below and not waited for.
File::File(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    fail(ErrorCode::bad_checkpoint, "cannot open {}: {}", path_.string(), std::generic_category().message(errno));
  }
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail(ErrorCode::bad_checkpoint, "{} is not a regular file", path_.string());
  }
  size_ = status.st_size;
}

File::~File() { close(descriptor_); }

void File::read(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) {
      fail(ErrorCode::io_failure, "cannot read {}: {}", path_.string(), std::generic_category().message(errno));
    }
    if (count == 0) fail(ErrorCode::bad_checkpoint, "{} is truncated: it ends at byte {}", path_.string(), offset);
    offset += count;
    out = out.subspan(count);
  }
}

std::string read_file(const std::filesystem::path& path) {
  constexpr std::uint64_t kMaxBytes = 256 << 20;
  const File file(path);
  if (file.size() > kMaxBytes) {
    fail(ErrorCode::bad_checkpoint, "{} has {} bytes, and the limit is {}", path.string(), file.size(), kMaxBytes);
  }
  constexpr std::size_t kSpare = 64;  // simdjson copies a text that has no room after it.
  std::string bytes;
  bytes.reserve(file.size() + kSpare);
  bytes.resize(file.size());
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace simak
