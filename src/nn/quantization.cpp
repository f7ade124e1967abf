#include "nn/quantization.h"

#include <algorithm>

namespace simak {
namespace {

/// The scales and padding of a model come to less than this many bits for each row of its width.
constexpr double kOverheadBits = 110;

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
  const std::int64_t size = std::int64_t{matrix.rows} * matrix.columns;
  const int bits = int4_bits(role, matrix);
  taken_ += size;
  has_logits_ |= role == Role::logits;
  beyond_five_ += (bits - 5) * size;
  return bits;
}

int BitBudget::int4_bits(Role role, const MatrixSource& matrix) const {
  const std::int64_t size = std::int64_t{matrix.rows} * matrix.columns;
  const int width = std::min(matrix.rows, matrix.columns);
  if (role == Role::delicate) return 8;
  if (role == Role::tokens) return 4;
  if (role != Role::logits && bears_four_bits(width)) return role == Role::expansion ? 4 : 5;
  // A sixth bit goes to the first to ask: the logits, and then the early layers. An expansion gains least from it, and
  // gets it only if there is enough for all that follows.
  const double spare =
      static_cast<double>(weights_) * (0.5 - kOverheadBits / width) - static_cast<double>(beyond_five_);
  const std::int64_t left = std::max(weights_ - taken_, size);
  // A small encoder is half token table, which leaves two more for attention. A decoder must not outgrow Q4_K_M.
  const bool attends = role == Role::product && matrix.rows >= matrix.columns;
  if (attends && !has_logits_ && static_cast<double>(left + 2 * size) <= spare) return 8;
  return static_cast<double>(role == Role::expansion ? left : size) <= spare ? 6 : 5;
}

}  // namespace simak
