#include "nn/pass.h"

#include "nn/rope.h"

namespace simak {

void Pass::store(CacheSlot cache, const QkvSpec& spec, Tensor q, Tensor k, Tensor v) {
  ops.prepare_qkv(spec, q, k, v, {stores_[cache.group].get(), cache.layer}, batch.groups[cache.group].slots);
}

Buffer Pass::attend(CacheSlot cache, const AttentionSpec& spec, Tensor q) {
  auto& plan = plans_[cache.group];
  if (!plan) plan = ops.plan(batch.groups[cache.group].layout, spec.heads);
  Buffer y = ops.allocate(q.rows, q.columns);
  ops.attention(*plan, spec, q, {stores_[cache.group].get(), cache.layer}, y);
  return y;
}

Tensor Pass::rotation(const Rope& rope) {
  Buffer& table = rotations_[&rope];
  if (!table) table = ops.upload(rope.rotation(batch.positions, batch.lengths), batch.rows());
  return table;
}

}  // namespace simak
