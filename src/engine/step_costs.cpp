#include "engine/step_costs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace simak {
namespace {

constexpr double kTimingVariance = 0.01;  // Of the logarithm of a ratio.
constexpr double kForgetting = 0.002;     // With each step.
constexpr double kOptimism = 0.3;         // In standard deviations.

/// Neighbouring slopes are alike, so one step says something about all.
double prior_covariance(std::size_t i, std::size_t j) {
  double covariance = 0.09;
  for (std::size_t between = std::min(i, j); between < std::max(i, j); ++between) covariance *= 0.75;
  return covariance;
}

}  // namespace

StepCosts::StepCosts() {
  for (std::size_t i = 0; i < kSlopes; ++i) {
    slopes_[i] = kEdges[i] / (kEdges[i] + 3.0);  // As if reading the weights took as long as three rows' arithmetic.
    for (std::size_t j = 0; j < kSlopes; ++j) covariance_[i][j] = prior_covariance(i, j);
  }
}

StepCosts::Vector StepCosts::spans_below(int rows) {
  Vector spans{};
  for (std::size_t i = 0; i < kSlopes && kEdges[i] < rows; ++i) {
    spans[i] = std::log(static_cast<double>(std::min(rows, kEdges[i + 1])) / kEdges[i]);
  }
  return spans;
}

double StepCosts::of(int rows) const {
  const Vector spans = spans_below(rows);
  double logarithm = 0;
  for (std::size_t i = 0; i < kSlopes; ++i) {
    logarithm += spans[i] * (slopes_[i] - kOptimism * std::sqrt(covariance_[i][i]));
  }
  return std::exp(logarithm);
}

void StepCosts::learn(int rows, int other_rows, double ratio) {
  for (std::size_t i = 0; i < kSlopes; ++i) {
    for (std::size_t j = 0; j < kSlopes; ++j)
      covariance_[i][j] = std::lerp(covariance_[i][j], prior_covariance(i, j), kForgetting);
  }
  if (rows == other_rows || !std::isnormal(ratio)) return;

  Vector between = spans_below(rows);
  std::ranges::transform(between, spans_below(other_rows), between.begin(), std::minus());
  const auto along = [&](const Vector& x) { return std::inner_product(x.begin(), x.end(), between.begin(), 0.0); };
  Vector gain{};
  std::ranges::transform(covariance_, gain.begin(), along);
  const double surprise = std::log(ratio) - along(slopes_);
  // A great surprise is more likely a stall than news, so it counts for less.
  const double variance = along(gain) + kTimingVariance + surprise * surprise / 2;
  for (std::size_t i = 0; i < kSlopes; ++i) {
    slopes_[i] = std::clamp(slopes_[i] + gain[i] * surprise / variance, 0.0, 1.5);
    for (std::size_t j = 0; j < kSlopes; ++j) covariance_[i][j] -= gain[i] * gain[j] / variance;
  }
}

}  // namespace simak
