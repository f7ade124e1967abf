#pragma once

#include <variant>
#include <vector>

#include "nn/linear.h"
#include "nn/norm.h"

namespace simak {

/// What turns last hidden states into a result.
struct Head {
  /// If there are any, each makes one row of a sequence's rows, and those are joined end to end before the layers.
  std::vector<PoolMode> pooling;
  std::vector<std::variant<Linear, Norm>> layers;
  bool pools_prompt = true;  ///< Whether the rows of a sentence model's instruction count.

  /// Applies the layers, row by row.
  Buffer operator()(Backend& ops, Buffer x) const;
};

/// Weights, and the passes over them. It holds no request's state.
class Model {
 public:
  virtual ~Model() = default;

  /// Each returns the last hidden states of the batch's output rows. `info.family` says which may be called.
  /// An encoder-decoder's `encode` also writes the cross-attention cache.
  virtual Buffer encode(Pass& pass) const = 0;
  virtual Buffer decode(Pass& pass) const = 0;

  ModelInfo info;
  Head task_head;  ///< `info.task` says what it gives.
  Head embedding_head;
};

}  // namespace simak
