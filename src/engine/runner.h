#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/scheduler.h"

namespace simak {

class Device;

/// One model on a device. Any thread may call it.
class Runner {
 public:
  Runner(Device& device, std::unique_ptr<Model> model, const Options& options, int sharers, const Drafting& drafting);

  [[nodiscard]] const Model& model() const { return *model_; }
  [[nodiscard]] bool has_draft_model() const { return has_draft_model_; }
  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] std::size_t kv_bytes_per_token() const { return scheduler_.cache().bytes_per_token(); }
  [[nodiscard]] int longest(int width) const { return scheduler_.longest(width); }
  [[nodiscard]] Statistics statistics() const;

  /// Throws if the job cannot run.
  void submit(std::shared_ptr<Job> job);

 private:
  friend class Device;

  Device& device_;
  std::unique_ptr<Model> model_;
  bool has_draft_model_;
  Scheduler scheduler_;
  // Under the device's inbox lock.
  std::vector<std::shared_ptr<Job>> inbox_;
  Statistics statistics_;
};

/// A backend, its models, and the one thread that steps their schedulers in turn.
class Device {
 public:
  /// Those of the models that keep a cache divide its budget evenly. `draft` is optional, and serves the models that
  /// it `can_draft_for`.
  Device(std::unique_ptr<Backend> ops, std::vector<std::unique_ptr<Model>> models, const Options& options,
         std::unique_ptr<Model> draft = nullptr);

  [[nodiscard]] DeviceInfo info() const { return ops_->info(); }
  [[nodiscard]] std::list<Runner>& runners() { return runners_; }
  MachineLimits measure_limits();

 private:
  friend class Runner;
  void serve(const std::stop_token& stop);

  std::unique_ptr<Backend> ops_;
  std::unique_ptr<Model> draft_;
  std::list<Runner> runners_;
  std::mutex ops_mutex_;
  std::mutex inbox_mutex_;
  std::condition_variable_any inbox_filled_;
  std::jthread thread_;
};

}  // namespace simak
