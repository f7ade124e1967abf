#include "output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "arguments.h"
#include "interrupt.h"
#include "simak/error.h"
#include "terminal.h"

namespace simak::cli {
namespace {

/// The standard stream that is open on this file, as with /dev/stdout. Replacing the file would lose what it holds.
int standard_stream(const struct stat& file) {
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat stream{};
    if (fstat(descriptor, &stream) == 0 && stream.st_dev == file.st_dev && stream.st_ino == file.st_ino) {
      return descriptor;
    }
  }
  return -1;
}

}  // namespace

Output::Output(const std::optional<std::string>& path) {
  if (!path || *path == "-") {
    descriptor_ = STDOUT_FILENO;
  } else {
    if (path->empty()) throw UsageError("--output takes a file's name, but is empty");
    name_ = *path;
    struct stat status{};
    const bool exists = stat(name_.c_str(), &status) == 0;
    if (exists ? access(name_.c_str(), W_OK) != 0 : errno != ENOENT) fail_to_write();
    if (exists) descriptor_ = standard_stream(status);
    if (exists && descriptor_ < 0 && !S_ISREG(status.st_mode)) {
      descriptor_ = open(name_.c_str(), O_WRONLY | O_CLOEXEC);
      if (descriptor_ < 0) fail_to_write();
    }
    if (descriptor_ < 0) {
      if (exists) permissions_ = status.st_mode & 0777U;
      target_ = std::filesystem::weakly_canonical(std::filesystem::absolute(name_));
      if (access(target_.parent_path().c_str(), W_OK) != 0) fail_to_write();
    }
  }
  is_terminal_ = isatty(descriptor_) != 0;
}

Output::~Output() {
  if (descriptor_ > STDERR_FILENO) close(descriptor_);
  if (!partial_.empty()) {
    print_note(fmt::format("{} was {}; the output so far is in {}", name_,
                           replaces() ? "left as it was" : "not written", partial_.string()));
  }
}

void Output::fail_to_write() const {
  throw Error(ErrorCode::io_failure, fmt::format("cannot write {}: {}", name_, std::strerror(errno)));
}

void Output::create_partial() {
  for (int attempt = 1; descriptor_ < 0; ++attempt) {
    const std::string path = target_.string() + ".partial" + (attempt > 1 ? std::to_string(attempt) : "");
    descriptor_ = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions_.value_or(0666));
    if (descriptor_ >= 0) partial_ = path;
    if (descriptor_ < 0 && errno != EEXIST) fail_to_write();
  }
}

void Output::flush() {
  if (buffer_.empty()) return;
  create_partial();
  if (is_terminal_) clear_progress();
  for (std::string_view rest = buffer_; !rest.empty();) {
    const ssize_t count = write(descriptor_, rest.data(), rest.size());
    if (count >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EPIPE) {
      throw Interrupted(SIGPIPE);
    } else if (errno == EAGAIN) {
      pollfd wanted{.fd = descriptor_, .events = POLLOUT};
      poll(&wanted, 1, -1);
    } else if (errno != EINTR) {
      fail_to_write();
    }
    if (!rest.empty()) check_interrupt();
  }
  buffer_.clear();
}

void Output::rewrite_start(std::string_view bytes) {
  flush();
  if (std::cmp_not_equal(pwrite(descriptor_, bytes.data(), bytes.size(), 0), bytes.size())) fail_to_write();
}

void Output::discard() {
  if (!partial_.empty()) std::filesystem::remove(std::exchange(partial_, {}));
  print_note(fmt::format("there is no result, so {} was {}", name_, replaces() ? "left as it was" : "not written"));
}

void Output::commit() {
  flush();
  if (!is_file()) return;
  create_partial();
  if (permissions_) fchmod(descriptor_, *permissions_);  // The umask has had its say in `open`.
  if (fsync(descriptor_) != 0 || rename(partial_.c_str(), target_.c_str()) != 0) fail_to_write();
  partial_.clear();
}

}  // namespace simak::cli
