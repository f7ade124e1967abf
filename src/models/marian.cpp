#include <cmath>

#include "base/fail.h"
#include "models/bart.h"

// The translators with sinusoidal positions: Marian, and M2M100, which NLLB also is.

namespace simak {
namespace {

constexpr double kLongestWave = 10000;

}  // namespace

std::unique_ptr<Model> load_marian(Loader& in) {
  const Config c = with_bart_defaults(in.config().with_defaults(R"({"vocab_size": 58101})"));
  const int width = c["d_model"].count();
  const int rows = c["max_position_embeddings"].count();
  Weight computed;
  return bart_like(in, c, NormPlace::after_sum, [&](const Scope& s, bool /*decoder*/) {
    if (const Scope stored = s / "embed_positions"; stored.exists()) {
      in.anatomy.note("positions", "sinusoidal");
      return Embeddings{.positions = {exact_table(stored, rows, width)}};
    }
    const auto angle = [&](int row, int pair) { return row / std::pow(kLongestWave, 2.0 * pair / width); };
    if (!computed) computed = sinusoids(in, rows, width, angle);
    return Embeddings{.positions = {computed}};
  });
}

std::unique_ptr<Model> load_m2m_100(Loader& in) {
  const Config c = with_bart_defaults(in.config().with_defaults(R"({
      "vocab_size": 128112, "activation_function": "relu", "scale_embedding": true})"));
  const int width = c["d_model"].count();
  const int padding = c["pad_token_id"].integer(1);
  if (padding < 0 || padding >= c["vocab_size"].count()) {
    fail(ErrorCode::bad_checkpoint, "{} is {}, which is no token", c["pad_token_id"].where(), padding);
  }
  // In float32, as fairseq has it.
  const auto decay = static_cast<float>(std::log(kLongestWave) / (width / 2.0 - 1));
  const auto angle = [&](int row, int pair) {
    return static_cast<float>(row) * std::exp(static_cast<float>(pair) * -decay);
  };
  Weight computed;
  return bart_like(in, c, NormPlace::before, [&](const Scope& s, bool decoder) {
    (s / "embed_positions").ignore();  // Early checkpoints store what `transformers` now computes.
    if (!computed) computed = sinusoids(in, padding + 1 + c["max_position_embeddings"].count(), width, angle, padding);
    Embeddings embed{.positions = after_padding(computed, padding)};
    embed.positions.counts_padding = decoder;
    return embed;
  });
}

}  // namespace simak
