#pragma once

#include <vector>

#include "nn/loader.h"

namespace simak {

/// A dense layer as it is stored, before packing.
struct Projection {
  Loader* in = nullptr;
  MatrixSource weight;      ///< [outputs, inputs]
  std::vector<float> bias;  ///< Empty if there is none.

  /// Outputs [first, first + count).
  [[nodiscard]] Projection slice(int first, int count) const;
  /// Tells the loader's anatomy that these parameters belong to `part`.
  const Projection& counted_as(std::string_view part) const;
};

/// A torch.nn.Linear.
Projection projection(const Scope& module, int inputs, int outputs, bool bias);
/// One projection with the outputs of all.
Projection join(const std::vector<Projection>& parts);

struct Linear {
  Weight weight;
  Buffer bias;
  Act act = Act::none;
  float act_param = 0;
  float scale = 1;

  [[nodiscard]] LinearStep step(Tensor residual = {}) const {
    return {*weight, {.bias = bias, .act = act, .act_param = act_param, .scale = scale, .residual = residual}};
  }
  Buffer operator()(Backend& ops, Tensor x) const;
  /// y = residual + the layer's output. The residual is optional.
  void add(Backend& ops, Tensor x, Tensor residual, Tensor y) const;
};

Linear linear(const Projection& projection, Act act = Act::none, PackOptions options = {}, Role role = Role::product);

/// The activation that a config names.
Act activation(const Config& name);

}  // namespace simak
