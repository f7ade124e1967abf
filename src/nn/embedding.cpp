#include "nn/embedding.h"

#include <cmath>

#include "base/fail.h"

namespace simak {
namespace {

/// No file holds them, so no file's size bounds them.
constexpr std::int64_t kMostSinusoids = 1 << 26;

}  // namespace

std::vector<std::int32_t> PositionTable::rows(const Batch& batch) const {
  std::vector<std::int32_t> found(batch.rows());
  int skipped = 0;
  for (int i = 0; i < batch.rows(); ++i) {
    if (batch.positions[i] == 0) skipped = 0;
    const bool is_padding = batch.tokens[i] == padding;
    found[i] = is_padding ? batch.tokens[i] : first + batch.positions[i] - skipped;
    if (is_padding && !counts_padding) ++skipped;
  }
  return found;
}

Buffer Embeddings::operator()(Pass& pass) const {
  Buffer x = pass.ops.allocate(pass.batch.rows(), tokens->inputs);
  pass.ops.embed(*tokens, pass.batch.tokens, scale, {}, x);
  if (types) pass.ops.embed(*types, pass.batch.type_ids, 1, x, x);
  if (positions.table) pass.ops.embed(*positions.table, positions.rows(pass.batch), 1, x, x);
  if (norm) pass.ops.norm(x, norm->spec(), {}, x);
  return x;
}

Weight token_table(const Scope& module, int rows, int width, Role role) {
  return module.in->pack((module / "weight").matrix(rows, width), role);
}

Weight exact_table(const Scope& module, int rows, int width) {
  module.in->anatomy.count("positions and types", std::int64_t{rows} * width);
  return module.in->pack((module / "weight").matrix(rows, width), Role::delicate, {.exact = true});
}

PositionTable after_padding(Weight table, int padding) {
  if (padding < 0 || padding >= table->outputs - 1) {
    fail(ErrorCode::bad_checkpoint, "config.json's pad_token_id is {}, which leaves none of its {} positions", padding,
         table->outputs);
  }
  return {.table = std::move(table), .first = padding + 1, .padding = padding};
}

Weight sinusoids(Loader& in, int rows, int width, const std::function<double(int row, int pair)>& angle,
                 std::optional<int> blank) {
  if (std::int64_t{rows} * width > kMostSinusoids || width < 4 || width % 2 != 0) {
    fail(ErrorCode::unsupported,
         "sinusoids for config.json's max_position_embeddings and d_model ({} by {}) are not supported: the width must "
         "be even and at least 4, and the table may have {} values",
         rows, width, kMostSinusoids);
  }
  in.anatomy.note("positions", "sinusoidal");
  const auto read = [&](int first, int count, float* values) {
    for (int row = first; row < first + count; ++row, values += width) {
      for (int pair = 0; pair < width / 2; ++pair) {
        const double turned = angle(row, pair);
        values[pair] = row == blank ? 0 : static_cast<float>(std::sin(turned));
        values[width / 2 + pair] = row == blank ? 0 : static_cast<float>(std::cos(turned));
      }
    }
  };
  return in.pack({rows, width, read}, Role::delicate, {.exact = true});
}

}  // namespace simak
