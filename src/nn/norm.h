#pragma once

#include "nn/loader.h"

namespace simak {

struct Norm {
  NormKind kind = NormKind::rms;
  float epsilon = 0;
  Buffer weight;
  Buffer bias;

  [[nodiscard]] NormSpec spec() const { return {kind, epsilon, weight, bias}; }
  Buffer operator()(Backend& ops, Tensor x) const;
};

/// How all of a model's norms are made.
struct NormStyle {
  NormKind kind = NormKind::rms;
  double epsilon = 0;
  bool bias = false;
  float weight_offset = 0;  ///< Added to the stored weight.

  [[nodiscard]] Norm load(const Scope& module, int width) const;
};

NormStyle rms_norm(const Config& epsilon);
NormStyle layer_norm(const Config& epsilon, bool bias = true);

}  // namespace simak
