#pragma once

#include "nn/pass.h"

namespace simak {

/// What a residual connection goes around: attention, or a feed-forward network.
class Branch {
 public:
  virtual ~Branch() = default;

  /// y = residual + f(x). The residual is optional. Either input may be y. If the branch attends, y and the
  /// residual may have the batch's output rows alone.
  virtual void add(Pass& pass, Tensor x, Tensor residual, Tensor y) const = 0;
  /// Whether it needs all the rows of the batch. If not, it can be run on the wanted ones alone.
  [[nodiscard]] virtual bool attends() const { return true; }
  /// Called on a decoder's branches with the encoder's output, in the encoder's pass.
  virtual void remember_source(Pass& /*pass*/, Tensor /*encoded*/) const {}
};

}  // namespace simak
