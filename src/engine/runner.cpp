#include "engine/runner.h"

#include <algorithm>

namespace simak {

Runner::Runner(Device& device, std::unique_ptr<Model> model, const Options& options, int sharers,
               const Drafting& drafting)
    : device_(device),
      model_(std::move(model)),
      has_draft_model_(drafting.model != nullptr),
      scheduler_(*model_, *device.ops_, options, sharers, drafting),
      statistics_(scheduler_.statistics()) {}

void Runner::submit(std::shared_ptr<Job> job) {
  scheduler_.check(*job);
  {
    const std::scoped_lock lock(device_.inbox_mutex_);
    inbox_.push_back(std::move(job));
    ++statistics_.waiting;
  }
  device_.inbox_filled_.notify_one();
}

Statistics Runner::statistics() const {
  const std::scoped_lock lock(device_.inbox_mutex_);
  return statistics_;
}

Device::Device(std::unique_ptr<Backend> ops, std::vector<std::unique_ptr<Model>> models, const Options& options,
               std::unique_ptr<Model> draft)
    : ops_(std::move(ops)), draft_(std::move(draft)) {
  const auto keeps_cache = [](const auto& model) { return model->info.family != Family::encoder_only; };
  const auto is_served = [&](const auto& model) { return draft_ && can_draft_for(draft_->info, model->info); };
  const auto caches = std::ranges::count_if(models, keeps_cache) + std::ranges::count_if(models, is_served);
  const int sharers = std::max(static_cast<int>(caches), 1);
  for (std::unique_ptr<Model>& model : models) {
    const Drafting drafting{is_served(model) ? draft_.get() : nullptr, ops_.get()};
    runners_.emplace_back(*this, std::move(model), options, sharers, drafting);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
}

MachineLimits Device::measure_limits() {
  const std::scoped_lock lock(ops_mutex_);
  return ops_->measure_limits();
}

void Device::serve(const std::stop_token& stop) {
  const auto has_work = [](const Runner& runner) { return !runner.inbox_.empty() || !runner.scheduler_.is_idle(); };
  while (true) {
    {
      std::unique_lock lock(inbox_mutex_);
      for (Runner& runner : runners_) {
        runner.statistics_ = runner.scheduler_.statistics();
        runner.statistics_.waiting += static_cast<int>(runner.inbox_.size());
      }
      inbox_filled_.wait(lock, stop, [&] { return std::ranges::any_of(runners_, has_work); });
      for (Runner& runner : runners_) {
        for (std::shared_ptr<Job>& job : runner.inbox_) runner.scheduler_.add(std::move(job));
        runner.inbox_.clear();
      }
      if (stop.stop_requested()) return;
    }
    const std::scoped_lock lock(ops_mutex_);
    for (Runner& runner : runners_) {
      if (!runner.scheduler_.is_idle()) runner.scheduler_.step();
    }
  }
}

}  // namespace simak
