#include "checkpoint/transforms.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <limits>
#include <memory>
#include <mutex>

#include "base/fail.h"

namespace simak {
namespace {

constexpr int kBlockRows = 32;

std::size_t area(int rows, int columns) { return static_cast<std::size_t>(rows) * columns; }

/// A transpose, kept as panels of `kWidth` of the source's columns: [panel][source row][kWidth]. Filling it moves whole
/// cache lines, and a reader of a few rows turns one or two panels over within the cache.
class Transposed {
 public:
  explicit Transposed(MatrixSource source) : source_(std::move(source)) {}

  void read(int first, int count, float* out) {
    const int length = source_.rows;
    fill();
    for (int start = 0; start < length; start += kTile) {
      const int end = start + std::min(kTile, length - start);
      for (int row = first; row < first + count; ++row) {
        const float* from = panel(row / kWidth) + row % kWidth;
        float* to = out + area(row - first, length);
        for (int i = start; i < end; ++i) to[i] = from[area(i, kWidth)];
      }
    }
  }

 private:
  static constexpr int kWidth = 16;
  static constexpr int kTile = 128;

  float* panel(int index) { return &values_[area(index, source_.rows) * kWidth]; }

  /// Done by the first reader, so that a transpose that waits for its turn takes no memory.
  void fill() {
    const std::scoped_lock lock(mutex_);
    if (is_filled_) return;
    const int panels = source_.columns / kWidth + static_cast<int>(source_.columns % kWidth != 0);
    // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would write it all twice.
    values_ = std::make_unique_for_overwrite<float[]>(area(panels, source_.rows) * kWidth);
    // The padding is what the last panel copies from beyond the last row.
    std::vector<float> block(area(std::min(kBlockRows, source_.rows), source_.columns) + kWidth);
    for (int first = 0; first < source_.rows; first += kBlockRows) {
      const int count = std::min(kBlockRows, source_.rows - first);
      source_.read(first, count, block.data());
      for (int p = 0; p < panels; ++p) {
        for (int i = 0; i < count; ++i) {
          std::memcpy(panel(p) + area(first + i, kWidth), &block[area(i, source_.columns) + area(p, kWidth)],
                      kWidth * sizeof(float));
        }
      }
    }
    is_filled_ = true;
  }

  MatrixSource source_;
  std::mutex mutex_;
  bool is_filled_ = false;
  std::unique_ptr<float[]> values_;  // NOLINT(*-avoid-c-arrays)
};

}  // namespace

MatrixSource slice_rows(MatrixSource matrix, int first, int count) {
  if (first < 0 || count < 0 || count > matrix.rows - first) {
    fail(ErrorCode::bad_checkpoint, "a weight has {} rows, too few to take {} from row {}", matrix.rows, count, first);
  }
  return {count, matrix.columns,
          [read = std::move(matrix.read), first](int start, int rows, float* out) { read(first + start, rows, out); }};
}

MatrixSource stack_rows(std::vector<MatrixSource> parts) {
  const int columns = parts.empty() ? 0 : parts.front().columns;
  int rows = 0;
  for (const MatrixSource& part : parts) {
    if (part.columns != columns) {
      fail(ErrorCode::bad_checkpoint, "cannot join weights of {} and {} columns", columns, part.columns);
    }
    if (part.rows > std::numeric_limits<int>::max() - rows) fail(ErrorCode::unsupported, "a weight has too many rows");
    rows += part.rows;
  }
  return {rows, columns, [parts = std::move(parts)](int first, int count, float* out) {
            for (const MatrixSource& part : parts) {
              const int taken = std::clamp(part.rows - first, 0, count);
              if (taken > 0) part.read(first, taken, out);
              out += area(taken, part.columns);
              count -= taken;
              first = std::max(first - part.rows, 0);
            }
          }};
}

MatrixSource transpose(const MatrixSource& matrix) {
  return {matrix.columns, matrix.rows,
          [whole = std::make_shared<Transposed>(matrix)](int first, int count, float* out) {
            whole->read(first, count, out);
          }};
}

bool same_values(const MatrixSource& a, const MatrixSource& b) {
  if (a.rows != b.rows || a.columns != b.columns) return false;
  std::vector<float> left(area(std::min(kBlockRows, a.rows), a.columns));
  std::vector<float> right(left.size());
  for (int first = 0; first < a.rows && a.columns > 0; first += kBlockRows) {
    const int count = std::min(kBlockRows, a.rows - first);
    a.read(first, count, left.data());
    b.read(first, count, right.data());
    if (std::memcmp(left.data(), right.data(), area(count, a.columns) * sizeof(float)) != 0) return false;
  }
  return true;
}

std::vector<float> read_all(const MatrixSource& matrix) {
  std::vector<float> values(area(matrix.rows, matrix.columns));
  if (!values.empty()) matrix.read(0, matrix.rows, values.data());
  return values;
}

MatrixSource from_values(std::vector<float> values, int columns) {
  const int rows = columns > 0 ? static_cast<int>(values.size() / columns) : 0;
  // Shared, because a source is copied freely.
  const auto shared = std::make_shared<const std::vector<float>>(std::move(values));
  return {rows, columns, [shared, columns](int first, int count, float* out) {
            std::copy_n(shared->data() + area(first, columns), area(count, columns), out);
          }};
}

}  // namespace simak
