#include "engine/job.h"

#include <algorithm>

namespace simak {
namespace {

std::atomic<std::uint64_t> cancelled_jobs;

}  // namespace

void Job::cancel() {
  const std::scoped_lock lock(mutex_);
  if (!has_ended_ && !cancelled_.exchange(true)) ++cancelled_jobs;
}

std::uint64_t Job::cancellations() { return cancelled_jobs; }

void Job::update(const std::function<void()>& change) {
  std::unique_lock lock(mutex_);
  change();
  const bool matters = has_ended_ || watchers_ > 0;
  lock.unlock();
  if (matters) changed_.notify_all();
}

void Job::end(std::exception_ptr error) {
  update([&] {
    ended = Clock::now();
    has_ended_ = true;
    error_ = std::move(error);
  });
}

bool Job::wait(std::chrono::milliseconds timeout, const std::function<bool()>& enough) {
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(1);  // More could overflow the clock.
  const auto done = [&] { return has_ended_ || (enough && enough()); };
  std::unique_lock lock(mutex_);
  if (done() || timeout.count() <= 0) return has_ended_;
  watchers_ += enough ? 1 : 0;
  changed_.wait_for(lock, std::min(timeout, kLongest), done);
  watchers_ -= enough ? 1 : 0;
  return has_ended_;
}

void Job::join() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return has_ended_; });
  if (error_) std::rethrow_exception(error_);
}

}  // namespace simak
