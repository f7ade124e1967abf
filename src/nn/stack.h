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

  void apply(Pass& pass, Tensor x) const;
};

template <class Kind>
Residual pre_norm(std::optional<Norm> norm, Kind branch) {
  return {.branch = std::make_shared<Kind>(std::move(branch)), .before = std::move(norm)};
}

/// "Add and Norm".
template <class Kind>
Residual post_norm(Kind branch, Norm norm) {
  return {.branch = std::make_shared<Kind>(std::move(branch)), .after_sum = std::move(norm)};
}

template <class Kind>
Residual between_norms(Norm before, Kind branch, Norm after) {
  return {.branch = std::make_shared<Kind>(std::move(branch)), .before = std::move(before), .after = std::move(after)};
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
