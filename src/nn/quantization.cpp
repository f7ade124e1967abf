#include "nn/quantization.h"

#include <algorithm>

namespace simak {
namespace {

/// The scales and padding of a model come to less than this many bits for each row of its width.
constexpr double kOverheadBits = 100;

/// Narrow models suffer most from rounding. llama.cpp's Q4_K_M, which int4 must equal in no more bytes, also spends
/// more on a width that is no multiple of 256.
bool bears_four_bits(int width) { return width >= 1024 && width % 256 == 0; }

std::int64_t size_of(const StoredTensor& tensor) {
  return tensor.shape.size() == 2 ? tensor.shape[0] * tensor.shape[1] : 0;
}

}  // namespace

BitBudget::BitBudget(Precision precision, const StoredTensors& checkpoint) : precision_(precision) {
  // The largest matrix counts once, since a tied table may be stored several times.
  for (const auto& [name, tensor] : checkpoint) weights_ = std::max(weights_, size_of(tensor));
  const std::int64_t largest = weights_;
  for (const auto& [name, tensor] : checkpoint) weights_ += size_of(tensor) < largest ? size_of(tensor) : 0;
}

int BitBudget::take(Role role, const MatrixSource& matrix) {
  if (precision_ == Precision::int8) return role == Role::delicate ? 0 : 8;
  if (precision_ != Precision::int4) return 0;
  if (role == Role::delicate) return 8;
  const bool is_wide = bears_four_bits(matrix.columns);
  if (role == Role::expansion && is_wide) return 4;
  if (role != Role::logits && (role != Role::heads || is_wide)) return 5;

  const std::int64_t wanted = sixth_bits_ + std::int64_t{matrix.rows} * matrix.columns;
  if (static_cast<double>(wanted) > static_cast<double>(weights_) * (0.5 - kOverheadBits / matrix.columns)) return 5;
  sixth_bits_ = wanted;
  return 6;
}

}  // namespace simak
