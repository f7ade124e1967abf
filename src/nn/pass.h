#pragma once

#include <map>
#include <memory>
#include <span>

#include "ops/backend.h"
#include "ops/batch.h"

namespace simak {

class Rope;

/// Where one attention layer keeps its keys and values.
struct CacheSlot {
  int group = 0;
  int layer = 0;
  int depth = 0;  ///< Its number among the layers of its `MapKind`.
};

/// One forward pass: its batch, and what its layers share.
class Pass {
 public:
  Pass(Backend& backend, const Batch& rows, std::span<const std::unique_ptr<KvStore>> stores)
      : ops(backend), batch(rows), stores_(stores) {}

  void store(CacheSlot cache, const QkvSpec& spec, Tensor q, Tensor k, Tensor v);
  /// A result with fewer rows than `q` has the batch's output rows.
  Buffer attend(CacheSlot cache, const AttentionSpec& spec, Tensor q, int rows);
  void attend(CacheSlot cache, const AttentionSpec& spec, Tensor q, Tensor y);
  /// A copy of the batch's output rows.
  Buffer outputs_of(Tensor x);
  /// Each row's recurrent state before its token, and each sequence's after this pass.
  Buffer load_state(CacheSlot cache, int width);
  void save_state(CacheSlot cache, Tensor x);
  /// Every row's cosines and sines.
  Tensor rotation(const Rope& rope);

  Backend& ops;
  const Batch& batch;

 private:
  [[nodiscard]] KvLayer layer_of(CacheSlot cache) const { return {stores_[cache.group].get(), cache.layer}; }
  void capture(CacheSlot cache, const AttentionSpec& spec, Tensor q, const Capture& wanted);

  std::span<const std::unique_ptr<KvStore>> stores_;
  std::map<int, std::unique_ptr<AttentionPlan>> plans_;
  std::map<const Rope*, Buffer> rotations_;
};

}  // namespace simak
