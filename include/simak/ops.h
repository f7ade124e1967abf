#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "simak/error.h"
#include "simak/request.h"

namespace simak {

/// Contiguous float32 values, as [batch][token][head][size].
struct HeadArray {
  std::span<const float> values;
  int batch = 1;
  int tokens = 0;
  int heads = 1;
  int size = 0;
};

/// With a mask, the queries are the last of the keys' positions, as in decoding with a cache.
struct AttentionOptions {
  bool causal = false;
  std::optional<int> window;   ///< A query sees the keys that are less than this far from it.
  std::optional<float> scale;  ///< The default is 1 / sqrt(size).
};

/// The engine's CPU kernels on their own. Any thread may call them, and calls take turns. Each writes its result to
/// `y`, which must overlap no input, and throws `Error` if the shapes do not fit.
class Ops {
 public:
  /// `precision` is `f32` or `bf16`, and applies to attention's two products. `threads` is as in `Options`.
  explicit Ops(Precision precision = Precision::f32, int threads = 0);

  /// softmax(scale q k^T) v. Each head of k and v serves as many consecutive heads of q. `y` has the shape of q, with
  /// the size of v.
  void attention(HeadArray q, HeadArray k, HeadArray v, const AttentionOptions& options, std::span<float> y) const;
  /// Turns values i and i + size / 2 of each head by position * theta^(-2i / size). `positions` has one for each
  /// token, or for each token of each sequence.
  void rope(HeadArray x, std::span<const std::int32_t> positions, double theta, std::span<float> y) const;
  /// x / sqrt(mean(x^2) + epsilon) * weight, for each row of `width` values. `weight` may be empty.
  void rms_norm(std::span<const float> x, int width, std::span<const float> weight, float epsilon,
                std::span<float> y) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace simak
