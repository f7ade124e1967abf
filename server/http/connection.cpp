#include "server/http/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace simak::server {
namespace {

constexpr std::chrono::microseconds kEarnedByByte{10};  // A client that moves 100 kB a second never runs out.
constexpr std::chrono::seconds kLinger{1};

bool is_ready(int descriptor, short events) {
  pollfd watched{descriptor, events};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace

Alarm::Alarm() : descriptor_(eventfd(0, EFD_CLOEXEC)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}
Alarm::~Alarm() { close(descriptor_); }
void Alarm::ring() const { eventfd_write(descriptor_, 1); }
bool Alarm::has_rung() const { return is_ready(descriptor_, POLLIN); }

Connection::Connection(int socket, const Alarm& abort) : socket_(socket), abort_(abort) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Connection::~Connection() { close(socket_); }

bool Connection::wait(short events, const Alarm& alarm) {
  std::array<pollfd, 2> watched{{{socket_, events}, {alarm.descriptor(), POLLIN}}};
  while (!timed_out() && watched[1].revents == 0) {
    const auto start = std::chrono::steady_clock::now();
    poll(watched.data(), watched.size(), std::chrono::ceil<std::chrono::milliseconds>(allowance_).count());
    allowance_ -= std::chrono::steady_clock::now() - start;
    if (watched[0].revents != 0) return true;
  }
  return false;
}

bool Connection::await_request(Duration idle, Duration allowance, const Alarm& closing) {
  allowance_ = idle;
  const bool begun = has_buffered() || wait(POLLIN, closing);
  allowance_ = full_allowance_ = allowance;
  return begun;
}

template <class Transfer>
ssize_t Connection::transfer(short events, Transfer once) {
  do {
    const ssize_t count = once();
    if (count > 0 && !timed_out()) allowance_ = std::min(allowance_ + count * kEarnedByByte, full_allowance_);
    if (count >= 0 || errno != EAGAIN) return count;
  } while (wait(events, abort_));
  return -1;
}

ssize_t Connection::read(char* data, std::size_t size) {
  if (!has_buffered()) {
    const ssize_t count = transfer(POLLIN, [&] { return recv(socket_, buffer_.data(), buffer_.size(), MSG_DONTWAIT); });
    if (count <= 0) return count;
    next_ = 0;
    end_ = count;
  }
  size = std::min(size, end_ - next_);
  std::copy_n(&buffer_[next_], size, data);
  next_ += size;
  return static_cast<ssize_t>(size);
}

ssize_t Connection::write(const char* data, std::size_t size) {
  for (std::size_t sent = 0; sent < size;) {
    const ssize_t count =
        transfer(POLLOUT, [&] { return send(socket_, data + sent, size - sent, MSG_DONTWAIT | MSG_NOSIGNAL); });
    if (count < 0) return count;
    sent += count;
  }
  return static_cast<ssize_t>(size);
}

void Connection::linger() {
  shutdown(socket_, SHUT_WR);
  const auto end = std::chrono::steady_clock::now() + kLinger;
  do {
    allowance_ = end - std::chrono::steady_clock::now();
  } while (wait(POLLIN, abort_) && recv(socket_, buffer_.data(), buffer_.size(), MSG_DONTWAIT) > 0);
}

bool Connection::has_left() const { return is_ready(socket_, POLLRDHUP); }

}  // namespace simak::server
