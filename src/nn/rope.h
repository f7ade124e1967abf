#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "nn/loader.h"

namespace simak {

/// Rotary position embedding. Its arithmetic is float32, as that of `transformers` is: the model was trained on those
/// roundings.
class Rope {
 public:
  /// `parameters` are `rope_parameters` or the older `rope_scaling`, with `rope_theta` and `partial_rotary_factor`
  /// taken from `config` where they lack them. It notes in `info` the context and the length threshold that result.
  Rope(const Config& config, const Config& parameters, int head_dim, ModelInfo& info);

  /// For each row, its cosines and then its sines.
  [[nodiscard]] std::vector<float> rotation(Ints positions, Ints lengths) const;

 private:
  std::vector<float> frequencies_;
  float magnitude_ = 1;
  int threshold_ = Mask::kAll;
  std::function<std::vector<float>(int length)> long_frequencies_;
};

/// The RoPE of a model that has only one.
std::shared_ptr<const Rope> rope_from(Loader& in, const Config& config, int head_dim);

}  // namespace simak
