#pragma once

#include <condition_variable>
#include <filesystem>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/scheduler.h"

namespace simak {

/// A model on a device, and the one thread that steps its scheduler. Any thread may call it.
class Runner {
 public:
  Runner(std::unique_ptr<Backend> ops, std::unique_ptr<Model> model, const Options& options);

  [[nodiscard]] const Model& model() const { return *model_; }
  [[nodiscard]] DeviceInfo device() const { return ops_->info(); }
  [[nodiscard]] std::size_t kv_bytes_per_token() const { return scheduler_.cache().bytes_per_token(); }
  [[nodiscard]] int longest(int width) const { return scheduler_.longest(width); }

  /// Throws if the job cannot run.
  void submit(std::shared_ptr<Job> job);
  MachineLimits measure_limits();

 private:
  void serve(const std::stop_token& stop);

  std::unique_ptr<Backend> ops_;
  std::unique_ptr<Model> model_;
  Scheduler scheduler_;
  std::mutex device_mutex_;
  std::mutex inbox_mutex_;
  std::condition_variable_any inbox_filled_;
  std::vector<std::shared_ptr<Job>> inbox_;
  std::jthread thread_;
};

/// Loads the checkpoint in `folder` on the device that the options name.
std::unique_ptr<Runner> open_runner(const std::filesystem::path& folder, const Options& options);
/// Describes it, and loads nothing.
Inspection inspect_folder(const std::filesystem::path& folder, const InspectRequest& request);

}  // namespace simak
