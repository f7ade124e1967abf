#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "nn/branch.h"
#include "nn/embedding.h"

namespace simak {

/// x = after_sum(x + after(branch(before(x)))), where each norm is optional.
struct Residual {
  std::shared_ptr<const Branch> branch;
  std::optional<Norm> before;
  std::optional<Norm> after;
  std::optional<Norm> after_sum;

  /// `y` is x, or a copy of its output rows.
  void apply(Pass& pass, Tensor x, Tensor y) const;
};

template <class Kind>
Residual pre_norm(const std::optional<Norm>& norm, Kind branch) {
  return {.branch = std::make_shared<Kind>(std::move(branch)), .before = norm};
}

/// "Add and Norm".
template <class Kind>
Residual post_norm(Kind branch, const Norm& norm) {
  return {.branch = std::make_shared<Kind>(std::move(branch)), .after_sum = norm};
}

template <class Kind>
Residual between_norms(const Norm& before, Kind branch, const Norm& after) {
  return {.branch = std::make_shared<Kind>(std::move(branch)), .before = before, .after = after};
}

/// An encoder or a decoder.
struct Stack {
  Embeddings embed;
  std::optional<Norm> final_norm;
  std::vector<Residual> residuals;

  void add(Residual residual) { residuals.push_back(std::move(residual)); }
  /// The last hidden states of the batch's output rows.
  Buffer operator()(Pass& pass) const;
};

}  // namespace simak
