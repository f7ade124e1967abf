#include "nn/stack.h"

#include <algorithm>

namespace simak {

void Residual::apply(Pass& pass, Tensor x) const {
  const Buffer input = before ? (*before)(pass.ops, x) : Buffer{x};
  if (after) {
    const Buffer output = pass.ops.allocate(x.rows, x.columns);
    branch->add(pass, input, {}, output);
    pass.ops.norm(output, after->spec(), x, x);
  } else {
    branch->add(pass, input, x, x);
  }
  if (after_sum) pass.ops.norm(x, after_sum->spec(), {}, x);
}

Buffer Stack::operator()(Pass& pass) const {
  const auto attends = [](const Residual& residual) { return residual.branch->attends(); };
  const auto row_wise = std::find_if(residuals.rbegin(), residuals.rend(), attends).base();

  Buffer x = embed(pass);
  for (auto residual = residuals.begin(); residual != row_wise; ++residual) residual->apply(pass, x);
  // After the last attention, the other rows have no effect on the wanted ones.
  if (const auto& wanted = pass.batch.output_rows; std::ssize(wanted) < x.rows) {
    Buffer kept = pass.ops.allocate(static_cast<int>(wanted.size()), x.columns);
    pass.ops.gather_rows(x, wanted, kept);
    x = std::move(kept);
  }
  for (auto residual = row_wise; residual != residuals.end(); ++residual) residual->apply(pass, x);
  if (final_norm) pass.ops.norm(x, final_norm->spec(), {}, x);
  return x;
}

}  // namespace simak
