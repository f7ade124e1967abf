#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "simak/result.h"
#include "tasks/loaded.h"

namespace simak::tasks {

/// A request's jobs, which are cancelled when it is dropped.
class Jobs {
 public:
  Jobs() = default;
  Jobs(Jobs&&) noexcept = default;
  ~Jobs() {
    for (const auto& job : jobs_) job->cancel();
  }

  /// Submits a search. Its results may be read once `join` has returned.
  void submit(const Loaded& model, std::shared_ptr<Search> search, Tokens source = {}, Tokens type_ids = {}) {
    auto job = std::make_shared<Job>();
    job->search = std::move(search);
    job->source = std::move(source);
    job->type_ids = std::move(type_ids);
    submit(model, std::move(job));
  }
  void submit(const Loaded& model, std::shared_ptr<Job> job) {
    job->user = model.user;
    model.runner->submit(job);
    jobs_.push_back(std::move(job));
  }

  [[nodiscard]] bool wait(std::chrono::milliseconds timeout) const {
    // The newest is usually the last to end, so thousands of windows cost one wait, and not one search for each.
    for (auto job = jobs_.rbegin(); job != jobs_.rend(); ++job) {
      if (!(*job)->wait({})) return (*job)->wait(timeout) && wait({});
    }
    return true;
  }

  /// Throws the first job's error, if any has one. Returns how many tokens they found cached.
  [[nodiscard]] int join() const {
    int cached = 0;
    for (const auto& job : jobs_) {
      job->join();
      cached += job->cached_tokens;
    }
    return cached;
  }

 private:
  std::vector<std::shared_ptr<Job>> jobs_;
};

/// A `Pending` source whose result `finish` makes, on the client's thread, once the jobs have ended.
template <class Result>
class AfterJobs final : public Pending<Result>::Source {
 public:
  AfterJobs(Jobs jobs, std::function<Result()> finish) : jobs_(std::move(jobs)), finish_(std::move(finish)) {}

  bool wait(std::chrono::milliseconds timeout) override { return jobs_.wait(timeout); }
  Result get() override {
    const int cached = jobs_.join();
    Result result = finish_();
    result.usage.cached_tokens = cached;
    return result;
  }

 private:
  Jobs jobs_;
  std::function<Result()> finish_;
};

template <class Finish>
auto after(Jobs jobs, Finish finish) {
  using Result = decltype(finish());
  return Pending<Result>(std::make_unique<AfterJobs<Result>>(std::move(jobs), std::move(finish)));
}

}  // namespace simak::tasks
