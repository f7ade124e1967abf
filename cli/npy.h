#pragma once

#include <cstdint>
#include <span>

#include "output.h"

namespace simak::cli {

/// Streams a float32 matrix in NumPy's format, whose shape is known only at the end.
class NpyWriter {
 public:
  explicit NpyWriter(Output& output) : output_(output) {}

  void add_row(std::span<const float> values);
  /// A row of NaN, which keeps the later rows beside their lines.
  void skip_row() { ++skipped_; }
  /// Brings the file up to date, so that it loads with the rows so far.
  void finish();

 private:
  void write_pending();
  [[nodiscard]] std::string header() const;

  Output& output_;
  bool started_ = false;
  std::int64_t rows_ = 0;
  std::size_t width_ = 0;
  std::int64_t skipped_ = 0;  ///< Not written yet, since the first rows may come before the width is known.
};

}  // namespace simak::cli
