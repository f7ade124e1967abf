#include "engine/runner.h"

namespace simak {

Runner::Runner(std::unique_ptr<Backend> ops, std::unique_ptr<Model> model, const Options& options)
    : ops_(std::move(ops)),
      model_(std::move(model)),
      scheduler_(*model_, *ops_, options),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void Runner::submit(std::shared_ptr<Job> job) {
  scheduler_.check(*job);
  {
    const std::scoped_lock lock(inbox_mutex_);
    inbox_.push_back(std::move(job));
  }
  inbox_filled_.notify_one();
}

MachineLimits Runner::measure_limits() {
  const std::scoped_lock lock(device_mutex_);
  return ops_->measure_limits();
}

void Runner::serve(const std::stop_token& stop) {
  while (true) {
    {
      std::unique_lock lock(inbox_mutex_);
      inbox_filled_.wait(lock, stop, [&] { return !inbox_.empty() || !scheduler_.is_idle(); });
      for (std::shared_ptr<Job>& job : inbox_) scheduler_.add(std::move(job));
      inbox_.clear();
      if (stop.stop_requested()) return;
    }
    const std::scoped_lock lock(device_mutex_);
    scheduler_.step();
  }
}

}  // namespace simak
