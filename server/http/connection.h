#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstddef>

namespace simak::server {

/// Something that happens once, and wakes every thread that polls for it.
class Alarm {
 public:
  Alarm();
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm();

  void ring() const;
  [[nodiscard]] bool has_rung() const;
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

/// A client's socket. All the waits of one request draw on one allowance, which only a useful amount of data tops up,
/// so a client cannot hold a thread by sending or reading a byte at a time.
class Connection {
 public:
  using Duration = std::chrono::steady_clock::duration;

  /// Takes the socket over. `abort` ends every wait.
  Connection(int socket, const Alarm& abort);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Sleeps until a request begins, which then has `allowance`. False after `idle`, or once `closing` has rung.
  bool await_request(Duration idle, Duration allowance, const Alarm& closing);
  /// As recv and send.
  ssize_t read(char* data, std::size_t size);
  ssize_t write(const char* data, std::size_t size);
  /// Closing with unread data would reset the connection, and the client could lose its answer.
  void linger();

  [[nodiscard]] bool has_buffered() const { return next_ < end_; }
  [[nodiscard]] bool has_left() const;
  [[nodiscard]] bool timed_out() const { return allowance_ <= Duration::zero(); }
  [[nodiscard]] int socket() const { return socket_; }

 private:
  bool wait(short events, const Alarm& alarm);
  template <class Transfer>
  ssize_t transfer(short events, Transfer once);

  int socket_;
  const Alarm& abort_;
  Duration allowance_{};
  Duration full_allowance_{};
  std::array<char, 16384> buffer_{};
  std::size_t next_ = 0;
  std::size_t end_ = 0;
};

}  // namespace simak::server
