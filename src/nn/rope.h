#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "nn/loader.h"

namespace simak {

/// Where a config keeps the settings of one RoPE.
struct RopeSettings {
  Config parameters;     ///< `rope_parameters`, or the older `rope_scaling`.
  Config theta;          ///< For parameters that have no `rope_theta`.
  bool scalable = true;  ///< Whether `Options::rope_scaling` is meant for it.

  [[nodiscard]] Config type() const { return parameters[parameters["rope_type"] ? "rope_type" : "type"]; }
};

/// Of a model that has only one RoPE.
RopeSettings rope_settings(const Config& config);
/// Of one type of layer. Older configs have `theta` at the top, beside a `rope_scaling` for the `scalable` types.
RopeSettings rope_settings(const Config& config, std::string_view layer_type, const Config& theta, bool scalable);

/// Rotary position embedding. Its arithmetic is float32, as that of `transformers` is: the model was trained on those
/// roundings.
class Rope {
 public:
  /// It notes in `info` the context and the length threshold that result.
  Rope(const Config& config, const RopeSettings& settings, int head_dim, ModelInfo& info);

  /// How many values of a head it turns.
  [[nodiscard]] std::size_t width() const { return 2 * frequencies_.size(); }
  /// Writes `width` values for each row: its cosines and then its sines.
  void fill_rotations(Ints positions, Ints lengths, float* table) const;

 private:
  std::vector<float> frequencies_;
  float magnitude_ = 1;
  int threshold_ = Mask::kAll;
  std::function<std::vector<float>(int length)> long_frequencies_;
};

/// The RoPE that `settings` describe, stretched if the loader's options ask for that.
std::shared_ptr<const Rope> rope_from(Loader& in, const Config& config, RopeSettings settings, int head_dim);

}  // namespace simak
