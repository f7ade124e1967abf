#pragma once

#include <array>

namespace simak {

/// How the time of a decode step grows with its rows, learnt from the steps that are taken.
///
/// The curve is straight between fixed numbers of rows, on logarithmic axes: a slope of 0 means that rows are free,
/// and 1 that nothing is shared. A Kalman filter fits the slopes to the ratios of neighbouring steps' times, which
/// other load and the length of the context leave nearly alone.
class StepCosts {
 public:
  static constexpr int kMostRows = 512;

  StepCosts();

  /// The time for `rows` over the time for one. Where it is unsure it is low, so that those rows get tried.
  [[nodiscard]] double of(int rows) const;
  /// A step of `rows` took `ratio` times as long as one of `other_rows` for the same sequences.
  void learn(int rows, int other_rows, double ratio);

 private:
  static constexpr std::array kEdges{1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, kMostRows};
  static constexpr std::size_t kSlopes = kEdges.size() - 1;
  using Vector = std::array<double, kSlopes>;

  /// How much of each piece of the curve lies below `rows`.
  static Vector spans_below(int rows);

  Vector slopes_{};
  std::array<Vector, kSlopes> covariance_{};
};

}  // namespace simak
