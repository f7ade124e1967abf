#include "backend/cpu/packing.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace simak::cpu {
namespace {

/// A matrix's inputs are described from so many runs of so many rows.
constexpr int kSampleRuns = 32;
constexpr int kSampleRows = 32;
/// With fewer rows, a column's spread says nothing about its input.
constexpr int kFewestRows = 128;
/// These three were chosen by their effect on small decoders and encoders. Inputs with large weights are not favoured:
/// some of them are the largest of all.
constexpr float kSpreadPower = 1.2F;
constexpr float kLeastSpread = 0.1F;
constexpr float kMostSpread = 1.05F;

int panels_for(const WeightFormat& format, int outputs, bool gated) {
  return (gated ? 2 : 1) * ceil_div(outputs, format.panel_columns);
}

float total_size(const float* row, int count) {
  return std::transform_reduce(row, row + count, 0.0F, std::plus(), [](float value) { return std::abs(value); });
}

/// log2(x) to within 0.09.
float rough_log2(float x) { return static_cast<float>(std::bit_cast<std::int32_t>(x) - (127 << 23)) * 0x1p-23F; }

/// A matrix much taller than wide is a vocabulary. Its first rows are the common tokens, so most runs lie there.
int run_start(const MatrixSource& matrix, int run, int runs) {
  const double place = std::pow(static_cast<double>(run) / runs, matrix.rows / 16 > matrix.columns ? 3 : 1);
  return run * kSampleRows + static_cast<int>(place * (matrix.rows - runs * kSampleRows));
}

/// The mean over a sample of the rows of what `add(row, sums)` adds, which may decline a row. It may overwrite the row.
template <class Add>
std::vector<float> sample_mean(Workers& workers, const MatrixSource& matrix, int most_runs, Add add) {
  const int depth = matrix.columns;
  const int runs = std::min(most_runs, matrix.rows / kSampleRows);
  std::vector<std::vector<float>> sums(runs, std::vector<float>(depth));
  std::vector<int> counts(runs);
  workers.pool.run(runs, [&](int run, int thread) {
    auto* rows = reinterpret_cast<float*>(workers.own[thread].at_least(sizeof(float) * kSampleRows * depth));
    matrix.read(run_start(matrix, run, runs), kSampleRows, rows);
    for (int row = 0; row < kSampleRows; ++row)
      counts[run] += add(rows + std::ptrdiff_t{row} * depth, sums[run].data());
  });
  const auto count = static_cast<float>(std::max(std::reduce(counts.begin(), counts.end()), 1));
  std::vector<float> mean(depth);
  for (const std::vector<float>& part : sums) {
    for (int i = 0; i < depth; ++i) mean[i] += part[i] / count;
  }
  return mean;
}

/// The inputs that become huge have small weights, but for one or two that are most of their rows.
std::vector<int> likely_outliers(Workers& workers, const MatrixSource& matrix, const std::vector<float>& means,
                                 const std::vector<float>& spreads, int count) {
  const int depth = matrix.columns;
  const std::vector<float> shares = sample_mean(workers, matrix, matrix.rows, [&](float* row, float* sums) {
    for (int i = 0; i < depth; ++i) row[i] = (row[i] - means[i]) * (row[i] - means[i]);
    const float factor = 1 / total_size(row, depth);
    if (!std::isnormal(factor)) return false;
    for (int i = 0; i < depth; ++i) sums[i] += (row[i] * factor) * (row[i] * factor);
    return true;
  });
  std::vector<int> inputs(depth);
  std::ranges::iota(inputs, 0);
  std::ranges::partial_sort(inputs, inputs.begin() + count, std::greater(),
                            [&](int i) { return std::sqrt(shares[i]) / (spreads[i] * spreads[i]); });
  inputs.resize(count);
  return inputs;
}

/// Training gives small weights to inputs that are often large, so an input's spread stands in for calibration data:
/// dividing by it rounds those weights more finely, and shrinks the outliers that they meet.
void describe_inputs(Workers& workers, const Panels& panels, const MatrixSource& matrix) {
  const int depth = matrix.columns;
  std::vector<float> means(depth);
  std::vector<float> spreads(depth, 1);
  if (matrix.rows >= kFewestRows) {
    means = sample_mean(workers, matrix, kSampleRuns, [&](const float* row, float* sums) {
      if (!std::isfinite(total_size(row, depth))) return false;
      for (int i = 0; i < depth; ++i) sums[i] += row[i];
      return true;
    });
    // A geometric mean, which a few large weights do not sway.
    spreads = sample_mean(workers, matrix, kSampleRuns, [&](float* row, float* sums) {
      for (int i = 0; i < depth; ++i) row[i] -= means[i];
      const float factor = static_cast<float>(depth) / total_size(row, depth);
      if (!std::isnormal(factor)) return false;
      for (int i = 0; i < depth; ++i) sums[i] += rough_log2(std::abs(row[i]) * factor + 1e-3F);
      return true;
    });
    for (float& spread : spreads) spread = std::exp2(spread);
    const float usual = total_size(spreads.data(), depth) / static_cast<float>(depth);
    for (float& spread : spreads)
      spread = std::pow(std::clamp(spread / usual, kLeastSpread, kMostSpread), kSpreadPower);
  }
  if (const int count = exact_inputs(depth, panels.count * panels.format->panel_columns); count > 0) {
    for (const int input : likely_outliers(workers, matrix, means, spreads, count)) spreads[input] = 0;
  }
  panels.format->set_inputs(means.data(), spreads.data(), panels.view());
}

}  // namespace

PackedWeight Panels::shape(const WeightFormat& format, int rows, int columns, bool gated) {
  PackedWeight shape;
  shape.inputs = columns;
  shape.outputs = gated ? rows / 2 : rows;
  shape.bytes = format.bytes(columns, panels_for(format, shape.outputs, gated));
  return shape;
}

Panels::Panels(const WeightFormat& kernels, int rows, int columns, bool is_gated)
    : PackedWeight(shape(kernels, rows, columns, is_gated)),
      format(&kernels),
      gated(is_gated),
      count(panels_for(kernels, outputs, is_gated)) {}

void fill(Workers& workers, const Panels& panels, const MatrixSource& matrix) {
  const WeightFormat& format = *panels.format;
  if (format.set_inputs) describe_inputs(workers, panels, matrix);
  const int width = format.panel_columns;
  const int depth = matrix.columns;
  const int per_half = panels.count / (panels.gated ? 2 : 1);
  workers.pool.run(panels.count, [&](int panel, int thread) {
    const std::size_t floats = std::size_t{1} * width * depth + round_up(depth, 64);
    const Tensor rows{reinterpret_cast<float*>(workers.own[thread].at_least(sizeof(float) * floats)), width, depth,
                      depth};
    const int first = panel % per_half * width;
    const int count = std::min(width, panels.outputs - first);
    matrix.read(panel / per_half * panels.outputs + first, count, rows.data);
    std::fill(rows.row(count), rows.row(width), 0.0F);
    for (int i = 0; i < width; ++i) format.pack_column(rows.row(i), panels.view(), panel * width + i, rows.row(width));
  });
}

}  // namespace simak::cpu
