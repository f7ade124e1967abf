#include "checkpoint/stored_tensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "checkpoint/dtype.h"
#include "checkpoint/transforms.h"

namespace simak {
namespace {

bool is_dense(const StoredTensor& tensor) {
  const std::vector<std::int64_t> dense = dense_strides(tensor.shape);
  for (std::size_t i = 0; i < dense.size(); ++i) {
    if (tensor.shape[i] > 1 && tensor.strides[i] != dense[i]) return false;
  }
  return true;
}

/// The values of a view, such as a transpose or a slice of columns, in row-major order.
std::vector<float> gather(const StoredTensor& tensor, const std::string& name, std::int64_t count, FloatReader read) {
  std::int64_t span = 1;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) span += (tensor.shape[i] - 1) * tensor.strides[i];
  // Otherwise a few bytes of file could ask for any amount of memory.
  if (count > span) fail(ErrorCode::unsupported, "tensor {} repeats its stored values; save it contiguous", name);
  std::vector<float> stored(span);
  read(*tensor.file, tensor.offset, stored.size(), stored.data());

  std::vector<float> values(count);
  std::vector<std::int64_t> position(tensor.shape.size());
  std::int64_t at = 0;
  for (float& value : values) {
    value = stored[at];
    for (std::size_t i = position.size(); i-- > 0;) {
      at += tensor.strides[i];
      if (++position[i] < tensor.shape[i]) break;
      at -= tensor.strides[i] * std::exchange(position[i], 0);
    }
  }
  return values;
}

}  // namespace

MatrixSource matrix_of(const StoredTensor& tensor, const std::string& name) {
  const FloatReader read = float_reader(tensor.dtype);
  if (read == nullptr) {
    fail(ErrorCode::unsupported, "tensor {} in {} is {}; simak reads weights in F32, F16, BF16 or F64", name,
         tensor.file->path().string(), tensor.dtype);
  }
  const bool has_rows = tensor.shape.size() > 1;
  const std::int64_t rows = has_rows ? tensor.shape.front() : 1;
  const std::int64_t columns = element_count(std::span(tensor.shape).subspan(has_rows ? 1 : 0)).value_or(-1);
  if (columns < 0 || std::max(rows, columns) > std::numeric_limits<int>::max()) {
    fail(ErrorCode::unsupported, "tensor {} is too large: its shape is {}", name, tensor.shape);
  }
  if (rows * columns > 0 && !is_dense(tensor)) {
    return from_values(gather(tensor, name, rows * columns, read), static_cast<int>(columns));
  }
  const std::int64_t row_bytes = columns * dtype_bits(tensor.dtype) / 8;
  return {static_cast<int>(rows), static_cast<int>(columns),
          [file = tensor.file, offset = tensor.offset, read, columns, row_bytes](int first, int count, float* out) {
            read(*file, offset + first * row_bytes, count * columns, out);
          }};
}

}  // namespace simak
