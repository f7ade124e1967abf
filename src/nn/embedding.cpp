#include "nn/embedding.h"

namespace simak {

Buffer Embeddings::operator()(Pass& pass) const {
  Buffer x = pass.ops.allocate(pass.batch.rows(), tokens->inputs);
  pass.ops.embed(*tokens, pass.batch.tokens, scale, {}, x);
  if (types) pass.ops.embed(*types, pass.batch.type_ids, 1, x, x);
  if (positions) pass.ops.embed(*positions, pass.batch.positions, 1, x, x);
  if (norm) pass.ops.norm(x, norm->spec(), {}, x);
  return x;
}

Weight token_table(const Scope& module, int rows, int width) {
  return module.in->pack((module / "weight").matrix(rows, width));
}

Weight exact_table(const Scope& module, int rows, int width) {
  return module.in->pack((module / "weight").matrix(rows, width), {.exact = true});
}

}  // namespace simak
