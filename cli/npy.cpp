#include "npy.h"

#include <fmt/format.h>

#include <bit>
#include <limits>
#include <utility>
#include <vector>

namespace simak::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

void append(std::string& out, std::span<const float> values) {
  out.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace

std::string NpyWriter::header() const {
  // Version 1.0, padded to 128 bytes so that any shape fits in the same place.
  constexpr char kLength = 118;
  const std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows_, width_);
  return std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, kLength, 0} + fmt::format("{:<{}}\n", fields, kLength - 1);
}

void NpyWriter::write_pending() {
  if (!std::exchange(started_, true)) output_.buffer() += header();
  for (; skipped_ > 0; --skipped_, ++rows_) {
    append(output_.buffer(), std::vector(width_, std::numeric_limits<float>::quiet_NaN()));
    output_.flush();
  }
}

void NpyWriter::add_row(std::span<const float> values) {
  width_ = values.size();
  write_pending();
  append(output_.buffer(), values);
  ++rows_;
}

void NpyWriter::finish() {
  write_pending();
  output_.rewrite_start(header());
}

}  // namespace simak::cli
