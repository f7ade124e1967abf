#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "simak/result.h"

namespace simak::server {

struct Model;
struct Service;

/// What /metrics reports. Any thread may use it.
class Metrics {
 public:
  /// `route` is a literal of the route table, so a client cannot make new series.
  void count_request(std::string_view route, int status);
  void count_tokens(const Model& model, const Usage& usage);
  void count_times(const Model& model, const Generation& result);
  /// In Prometheus' text format.
  [[nodiscard]] std::string text(const Service& service);

 private:
  struct Histogram {
    static constexpr std::array kBounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                        0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 60.0};

    void add(double seconds);
    void write(std::string& out, std::string_view name, std::string_view label) const;

    std::array<std::uint64_t, kBounds.size() + 1> counts{};
    double sum = 0;
  };
  struct Totals {
    std::uint64_t prompt_tokens = 0;
    std::uint64_t cached_tokens = 0;
    std::uint64_t completion_tokens = 0;
    Histogram first_token;
    Histogram per_token;
  };

  std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, std::uint64_t> requests_;
  std::map<const Model*, Totals> totals_;
};

}  // namespace simak::server
