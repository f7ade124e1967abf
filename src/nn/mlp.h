#pragma once

#include "nn/branch.h"
#include "nn/linear.h"

namespace simak {

/// down(act(up(x))). If `up` has twice the outputs that `down` takes, it is gated: act(first half) * second half.
class Mlp final : public Branch {
 public:
  Mlp(const Projection& up, Act act, const Projection& down);

  void add(Pass& pass, Tensor x, Tensor residual, Tensor y) const override {
    pass.ops.feed_forward(x, up_.step(), down_.step(residual), y);
  }
  [[nodiscard]] bool attends() const override { return false; }

 private:
  Linear up_;
  Linear down_;
};

}  // namespace simak
