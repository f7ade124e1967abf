#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/matrix_source.h"
#include "base/tensor.h"
#include "ops/attention.h"
#include "ops/descriptors.h"
#include "ops/selection.h"
#include "simak/result.h"

namespace simak {

struct DeviceInfo {
  std::string name;
  int threads = 0;
  int page_tokens = 0;
};

/// A device: its memory, and the ops that every model is made of. One thread at a time may call it. Calls take effect
/// in order, and only those that return values to the host need wait. A row's result never depends on the other rows
/// of a call, or on the number of threads.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual DeviceInfo info() const = 0;
  [[nodiscard]] virtual std::uint64_t free_memory() const = 0;
  virtual MachineLimits measure_limits() = 0;

  /// Uninitialised working memory, which is reused once the buffer is gone.
  virtual Buffer allocate(int rows, int columns) = 0;
  virtual Buffer upload(std::span<const float> values, int rows) = 0;
  virtual std::vector<float> download(Tensor x) = 0;
  virtual std::shared_ptr<const PackedWeight> pack(const MatrixSource& matrix, PackOptions options) = 0;
  virtual std::unique_ptr<KvStore> kv_store(int layers, Heads heads) = 0;

  /// y = residual + scale * table[ids]. The residual is optional, and may be y.
  virtual void embed(const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y) = 0;
  /// y = residual + norm(x) * weight + bias. The residual is optional. Either input may be y.
  virtual void norm(Tensor x, const NormSpec& spec, Tensor residual, Tensor y) = 0;
  virtual void linear(Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y) = 0;
  /// y = x[rows]
  virtual void gather_rows(Tensor x, Ints rows, Tensor y) = 0;
  /// One row from all of x, whose first row is at position `first_position`.
  virtual void pool(Tensor x, PoolMode mode, int first_position, Tensor y) = 0;

  /// Normalises and rotates q (optional) and k in place, and stores k and v in their slots. A page is filled in
  /// order, and writing its first slot clears it.
  virtual void prepare_qkv(const QkvSpec& spec, Tensor q, Tensor k, Tensor v, KvLayer kv, Ints slots) = 0;
  virtual std::unique_ptr<AttentionPlan> plan(const AttentionLayout& layout, Heads heads) = 0;
  virtual void attention(const AttentionPlan& plan, const AttentionSpec& spec, Tensor q, KvLayer kv, Tensor y) = 0;
  /// No copy's source is another's destination.
  virtual void copy_pages(KvStore& store, std::span<const PageCopy> copies) = 0;

  /// One selection for each row. It overwrites the logits.
  virtual std::vector<Selected> select(Tensor logits, std::span<const Selection> selections) = 0;
};

}  // namespace simak
