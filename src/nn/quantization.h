#pragma once

#include <cstdint>

#include "checkpoint/weights.h"
#include "simak/request.h"

namespace simak {

/// What a weight is for, which decides how much rounding it bears.
enum class Role {
  product,
  expansion,  ///< The first product of a feed-forward layer.
  logits,     ///< The table that leads into the vocabulary, be it tied or not.
  tokens,     ///< A table that is only looked up.
  delicate,   ///< An `exact` one that may be large enough to count: positions, or the hidden layer of a head.
};

/// Decides each matrix's `PackOptions::bits`. int4 is a budget: at most 5.5 bits a weight, with all scales.
class BitBudget {
 public:
  BitBudget(Precision precision, const StoredTensors& checkpoint);

  int take(Role role, const MatrixSource& matrix);

 private:
  [[nodiscard]] int int4_bits(Role role, const MatrixSource& matrix) const;

  Precision precision_;
  std::int64_t weights_ = 0;
  std::int64_t taken_ = 0;        // Of those.
  std::int64_t beyond_five_ = 0;  // The bits that they got, less five for each.
  bool has_logits_ = false;
};

}  // namespace simak
