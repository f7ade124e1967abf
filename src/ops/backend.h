#pragma once

#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "base/matrix_source.h"
#include "base/memory.h"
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
  int lanes = 1;              ///< How many passes it can run side by side.
  std::string weight_layout;  ///< Names the layout of `packed_bytes`. Empty if it has none.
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
  /// Calls `work(lane, ops)` for each lane at once, each with a backend of its own that can use this one's weights and
  /// stores.
  virtual void in_lanes(const std::function<void(int lane, Backend& ops)>& work) { work(0, *this); }

  /// Uninitialised working memory, which is reused once the buffer is gone.
  virtual Buffer allocate(int rows, int columns) = 0;
  virtual Buffer upload(std::span<const float> values, int rows) = 0;
  virtual std::vector<float> download(Tensor x) = 0;
  virtual std::shared_ptr<const PackedWeight> pack(const MatrixSource& matrix, PackOptions options) = 0;
  /// What `pack` would give, but with no values: only its sizes may be used.
  [[nodiscard]] virtual PackedWeight packed_shape(int rows, int columns, PackOptions options) const = 0;
  /// For keeping a weight in a file: its `bytes` on the host, and the weight that uses such bytes where they lie.
  [[nodiscard]] virtual Memory packed_bytes(const PackedWeight& /*weight*/) const { return {}; }
  virtual std::shared_ptr<const PackedWeight> from_packed_bytes(const Memory& /*bytes*/, int /*rows*/, int /*columns*/,
                                                                PackOptions /*options*/) {
    return {};
  }
  /// An `exact` one keeps float32 in every precision.
  virtual std::unique_ptr<KvStore> kv_store(int layers, Heads heads, bool exact) = 0;
  /// With 8 bits a value, if the device has that.
  virtual std::unique_ptr<KvStore> int8_kv_store(int layers, Heads heads) { return kv_store(layers, heads, false); }
  /// Each page holds one row of `width` values.
  virtual std::unique_ptr<KvStore> state_store(int width) = 0;

  /// y = residual + scale * table[ids]. The residual is optional, and may be y.
  virtual void embed(const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y) = 0;
  /// y = residual + norm(x) * weight + bias. The residual is optional. Either input may be y.
  virtual void norm(Tensor x, const NormSpec& spec, Tensor residual, Tensor y) = 0;
  virtual void linear(Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y) = 0;
  /// y = down(up(x)). A device may keep what lies between the two only in the form that it multiplies.
  virtual void feed_forward(Tensor x, const LinearStep& up, const LinearStep& down, Tensor y) {
    const Buffer between = allocate(x.rows, up.weight.outputs);
    linear(x, up.weight, up.epilogue, between);
    linear(between, down.weight, down.epilogue, y);
  }
  /// y = x[rows]
  virtual void gather_rows(Tensor x, Ints rows, Tensor y) = 0;
  /// One row of y from each sequence.
  virtual void pool(std::span<const Pooled> sequences, PoolMode mode, Tensor y) = 0;
  /// y = the new h. It may be `step.previous`.
  virtual void rnn_cell(const CellStep& step, Tensor y) = 0;
  /// Between rows and the pages of a `state_store`.
  virtual void load_state(KvStore& store, Ints pages, Tensor y) = 0;
  virtual void save_state(Tensor x, KvStore& store, Ints pages) = 0;

  /// Normalises and rotates q (optional) and k in place, and stores k and v in their slots. A page is filled in
  /// order, and what it held before does not matter.
  virtual void prepare_qkv(const QkvSpec& spec, Tensor q, Tensor k, Tensor v, KvLayer kv, Ints slots) = 0;
  virtual std::unique_ptr<AttentionPlan> plan(const AttentionLayout& layout, Heads heads) = 0;
  virtual void attention(const AttentionPlan& plan, const AttentionSpec& spec, Tensor q, KvLayer kv, Tensor y) = 0;
  /// y[row, key] = the weight that `attention` gives that key in one query head.
  virtual void attention_weights(const AttentionLayout& layout, const AttentionSpec& spec, int head, Tensor q,
                                 KvLayer kv, Tensor y) = 0;
  /// No copy's source is another's destination.
  virtual void copy_pages(KvStore& store, std::span<const PageCopy> copies) = 0;

  /// One selection for each row. It overwrites the logits.
  virtual std::vector<Selected> select(Tensor logits, std::span<const Selection> selections) = 0;

  /// y = x
  void copy(Tensor x, Tensor y) {
    std::vector<std::int32_t> rows(x.rows);
    std::ranges::iota(rows, 0);
    gather_rows(x, rows, y);
  }
  Buffer zeros(int rows, int columns) { return upload(std::vector<float>(std::size_t{1} * rows * columns), rows); }
};

}  // namespace simak
