#pragma once

#include <chrono>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/message.h"
#include "server/parameters.h"
#include "server/refusal.h"
#include "server/service.h"

namespace simak::server {

/// One request, from its headers to the last byte of its answer. It holds the request's place in the queue, and is
/// logged and counted when it is destroyed.
class Call {
 public:
  /// How soon it is noticed that a client has gone.
  static constexpr std::chrono::milliseconds kPatience{50};

  Call(Service& shared, const Request& asked);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  void read_body(const Parameters& parameters);
  /// The model of that name. A name is only ever looked up: it is never a path.
  Model& find_model(std::string_view name);
  /// Takes the model that the body names, which must be able to do `task`, unless that is empty.
  Engine& choose_model(std::string_view task);
  [[nodiscard]] const Model& model() const { return *model_; }
  [[nodiscard]] Engine& engine() const { return model_->engines[user]; }
  /// Whether the server or the request lets long inputs be cut.
  [[nodiscard]] bool truncates() const { return body["truncate"].flag() || service.settings.truncate; }

  /// Takes places in the queue, or refuses with 429.
  void admit(std::size_t inputs);
  [[nodiscard]] std::size_t inputs() const { return inputs_; }
  /// Throws if nobody waits for the answer any more, which unwinds, and so cancels, the work.
  void check_interest();

  /// Awaits one of `streams`.
  Generation await(std::size_t stream);
  template <class Result>
  Result await(Pending<Result>& pending) {
    do {
      check_interest();
    } while (!pending.ready(kPatience));
    Result result = pending.get();
    count(result.usage);
    return result;
  }

  /// Gives the engine all the inputs, so that they are batched, and returns their results in order.
  template <class Submit>
  auto run_all(const std::vector<Value>& inputs, Submit submit) {
    admit(inputs.size());
    std::vector<decltype(submit(inputs.front()))> pending;
    for (const Value& input : inputs) {
      check_interest();
      try {
        pending.push_back(submit(input));
      } catch (const Error& error) {
        if (inputs.size() == 1) throw;
        throw Error(error.code(), "input " + std::to_string(pending.size()) + ": " + error.what());
      }
    }
    std::vector<decltype(pending.front().get())> results;
    results.reserve(pending.size());
    for (auto& one : pending) results.push_back(await(one));
    return results;
  }

  /// Of all that has been awaited.
  [[nodiscard]] const Usage& usage() const { return usage_; }

  Service& service;
  const Request& request;
  const std::string id;
  std::string_view route = "other";  ///< From the route table: nothing that a client wrote is logged.
  std::size_t user = 0;              ///< Which API key.
  Value body;
  std::vector<Stream> streams;  ///< The call ends those that were never awaited, and counts what they wrote.
  int status = kClientLeft;

 private:
  using Clock = std::chrono::steady_clock;

  void count(const Usage& usage);

  Clock::time_point start_ = Clock::now();
  Clock::time_point next_check_ = start_;
  Model* model_ = nullptr;
  std::size_t inputs_ = 0;
  std::size_t body_bytes_ = 0;
  Usage usage_;
  std::set<std::size_t> awaited_;
};

/// 24 random hexadecimal digits.
std::string random_id();

Response json_response(const std::function<void(JsonWriter&)>& fill);

}  // namespace simak::server
