#include "nn/stack.h"

#include <algorithm>

namespace simak {

void Residual::apply(Pass& pass, Tensor x, Tensor y) const {
  const Buffer input = before ? (*before)(pass.ops, x) : Buffer{x};
  if (after) {
    const Buffer output = pass.ops.allocate(y.rows, y.columns);
    branch->add(pass, input, {}, output);
    pass.ops.norm(output, after->spec(), y, y);
  } else {
    branch->add(pass, input, y, y);
  }
  if (after_sum) pass.ops.norm(y, after_sum->spec(), {}, y);
}

Buffer Stack::operator()(Pass& pass) const {
  const auto attends = [](const Residual& residual) { return residual.branch->attends(); };
  const Residual* last = &std::ranges::find_last_if(residuals, attends).front();

  Buffer x = embed(pass);
  for (const Residual& residual : residuals) {
    // Once the last attention has their keys and values, the other rows have no effect on the wanted ones.
    if (&residual == last && std::ssize(pass.batch.output_rows) < x.rows) {
      Buffer kept = pass.outputs_of(x);
      residual.apply(pass, x, kept);
      x = std::move(kept);
    } else {
      residual.apply(pass, x, x);
    }
  }
  if (final_norm) pass.ops.norm(x, final_norm->spec(), {}, x);
  return x;
}

}  // namespace simak
