#include "server/metrics.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/service.h"

namespace simak::server {
namespace {

std::string label_of(const Model& model) {
  std::string label = "model=\"";
  for (const char c : model.name) {
    if (c == '"' || c == '\\' || c == '\n') label += '\\';
    label += c == '\n' ? 'n' : c;
  }
  return label + '"';
}

void announce(std::string& out, std::string_view name, std::string_view help) {
  const char* type = name.ends_with("_total") ? "counter" : name.ends_with("_seconds") ? "histogram" : "gauge";
  out += fmt::format("# HELP simak_{0} {1}\n# TYPE simak_{0} {2}\n", name, help, type);
}

}  // namespace

void Metrics::Histogram::add(double seconds) {
  ++counts[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
  sum += seconds;
}

void Metrics::Histogram::write(std::string& out, std::string_view name, std::string_view label) const {
  std::uint64_t count = 0;
  for (std::size_t bucket = 0; bucket < counts.size(); ++bucket) {
    count += counts[bucket];
    const std::string bound = bucket < kBounds.size() ? fmt::to_string(kBounds[bucket]) : "+Inf";
    out += fmt::format("simak_{}_bucket{{{},le=\"{}\"}} {}\n", name, label, bound, count);
  }
  out += fmt::format("simak_{0}_sum{{{1}}} {2}\nsimak_{0}_count{{{1}}} {3}\n", name, label, sum, count);
}

void Metrics::count_request(std::string_view route, int status) {
  const std::lock_guard lock(mutex_);
  ++requests_[{route, status}];
}

void Metrics::count_tokens(const Model& model, const Usage& usage) {
  const std::lock_guard lock(mutex_);
  Totals& totals = totals_[&model];
  totals.prompt_tokens += usage.prompt_tokens;
  totals.cached_tokens += usage.cached_tokens;
  totals.completion_tokens += usage.completion_tokens;
}

void Metrics::count_times(const Model& model, const Generation& result) {
  const std::lock_guard lock(mutex_);
  Totals& totals = totals_[&model];
  totals.first_token.add(result.timings.first_token);
  const int later = result.usage.completion_tokens - 1;
  if (later > 0) totals.per_token.add((result.timings.total - result.timings.first_token) / later);
}

std::string Metrics::text(const Service& service) {
  struct Row : Statistics, Totals {
    std::string label;
  };
  std::vector<Row> rows;
  for (const Model& model : service.models) {
    const Statistics statistics = model.engines.front().statistics();
    const std::lock_guard lock(mutex_);
    rows.push_back({statistics, totals_[&model], label_of(model)});
  }

  std::string out;
  const auto each = [&](std::string_view name, auto member, std::string_view help) {
    announce(out, name, help);
    for (const Row& row : rows) {
      if constexpr (requires { (row.*member).counts; }) {
        (row.*member).write(out, name, row.label);
      } else {
        out += fmt::format("simak_{}{{{}}} {}\n", name, row.label, row.*member);
      }
    }
  };
  each("jobs_running", &Row::running, "Jobs that the engine has begun.");
  each("jobs_waiting", &Row::waiting, "Jobs that wait for room in a step or in the KV cache.");
  each("steps_total", &Row::steps, "Forward passes.");
  each("preemptions_total", &Row::preemptions, "Times that a job lost its pages, to be computed again.");
  each("drafted_tokens_total", &Row::drafted_tokens, "Guessed tokens that the model checked.");
  each("accepted_tokens_total", &Row::accepted_tokens, "Those of the guesses that were right.");
  each("kv_pages", &Row::pages, "Pages of the KV cache that jobs hold.");
  each("kv_bytes", &Row::kv_bytes, "Bytes of the KV cache in use.");
  each("kv_capacity_bytes", &Row::kv_capacity_bytes, "The most that the KV cache may grow to.");
  each("kv_allocated_slots_total", &Row::allocated_slots, "Slots in the pages of sequences, summed over steps.");
  each("kv_filled_slots_total", &Row::filled_slots, "Those of the slots that held a token.");
  each("prompt_tokens_total", &Row::prompt_tokens, "Tokens of finished inputs.");
  each("cached_tokens_total", &Row::cached_tokens, "Those of the prompt tokens that the prefix cache had.");
  each("completion_tokens_total", &Row::completion_tokens, "Tokens of finished outputs.");
  each("time_to_first_token_seconds", &Row::first_token, "From submitting a generation to its first token.");
  each("time_per_token_seconds", &Row::per_token, "Each generation's mean time for a token after the first.");

  announce(out, "queue_inputs", "Inputs of the requests that have not ended, which --max-queue limits.");
  out += fmt::format("simak_queue_inputs {}\n", service.inputs.load());
  announce(out, "requests_total", "HTTP requests that have ended. Status 499 is a client that left.");
  const std::lock_guard lock(mutex_);
  for (const auto& [key, count] : requests_) {
    out += fmt::format("simak_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first, key.second, count);
  }
  return out;
}

}  // namespace simak::server
