#include "backend/cpu/cpu_backend.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "backend/cpu/attention.h"
#include "backend/cpu/linear.h"
#include "backend/cpu/machine_limits.h"
#include "backend/cpu/packing.h"
#include "backend/cpu/pages.h"
#include "backend/cpu/select.h"
#include "base/machine.h"

namespace simak::cpu {
namespace {

/// Rows start on cache lines, and an odd number of them apart, so that a column does not fall into one cache set.
int stride_for(int columns) { return 16 * (ceil_div(columns, 16) | 1); }

float pool_weight(PoolMode mode, int position) {
  return mode == PoolMode::weighted_mean ? static_cast<float>(position + 1) : 1;
}

void pool_one(Tensor x, PoolMode mode, int first_position, Tensor y) {
  if (mode == PoolMode::first || mode == PoolMode::last) {
    std::copy_n(x.row(mode == PoolMode::first ? 0 : x.rows - 1), x.columns, y.data);
    return;
  }
  std::fill_n(y.data, x.columns, mode == PoolMode::max ? -INFINITY : 0);
  float weights = 0;
  for (int row = 0; row < x.rows; ++row) {
    const float weight = pool_weight(mode, first_position + row);
    weights += weight;
    std::transform(y.data, y.data + x.columns, x.row(row), y.data, [=](float total, float value) {
      if (mode != PoolMode::max) return total + weight * value;
      return std::isnan(total) ? total : std::max(value, total);
    });
  }
  if (mode == PoolMode::max) return;
  const float divisor = mode == PoolMode::mean_sqrt_length ? std::sqrt(weights) : weights;
  for (int i = 0; i < x.columns; ++i) y.data[i] /= divisor;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Kernels& kernels, Precision precision, int threads)
      : workers_(kernels, threads), precision_(precision) {
    for (int lane = 0; threads > 1 && lane < threads; ++lane) lanes_.push_back(make_backend(kernels, precision, 1));
  }

  [[nodiscard]] DeviceInfo info() const override {
    return {fmt::format("cpu ({})", workers_.kernels.isa), workers_.pool.size(), kPageTokens, workers_.pool.size(),
            workers_.kernels.layout};
  }
  [[nodiscard]] std::uint64_t free_memory() const override { return available_memory(); }
  MachineLimits measure_limits() override {
    const int bits = precision_ == Precision::int8 ? 8 : precision_ == Precision::int4 ? 4 : 0;
    return cpu::measure_limits(workers_, format({.bits = bits}));
  }
  void in_lanes(const std::function<void(int, Backend&)>& work) override {
    workers_.pool.run(workers_.pool.size(),
                      [&](int lane, int /*thread*/) { work(lane, lanes_.empty() ? *this : *lanes_[lane]); });
  }

  // The first free block, so that a layer gets the memory that the last one left in the cache.
  Buffer allocate(int rows, int columns) override {
    auto block = std::ranges::find_if(blocks_, [](const auto& candidate) { return candidate.use_count() == 1; });
    if (block == blocks_.end()) block = blocks_.insert(block, std::make_shared<Scratch>());
    const int stride = stride_for(columns);
    auto* data = reinterpret_cast<float*>((*block)->at_least(sizeof(float) * std::max(rows, 1) * stride));
    return {{data, rows, columns, stride}, *block};
  }

  Buffer upload(std::span<const float> values, int rows) override {
    const Memory memory = allocate_memory(values.size_bytes());
    const int columns = static_cast<int>(values.size() / rows);
    std::memcpy(memory.get(), values.data(), values.size_bytes());
    return {{reinterpret_cast<float*>(memory.get()), rows, columns, columns}, memory};
  }

  std::vector<float> download(Tensor x) override {
    std::vector<float> values;
    values.reserve(static_cast<std::size_t>(x.rows) * x.columns);
    for (int row = 0; row < x.rows; ++row) values.insert(values.end(), x.row(row), x.row(row) + x.columns);
    return values;
  }

  std::shared_ptr<const PackedWeight> pack(const MatrixSource& matrix, PackOptions options) override {
    const auto packed = std::make_shared<Panels>(format(options), matrix.rows, matrix.columns, options.gated);
    packed->memory = weights_.take(packed->bytes);
    fill(workers_, *packed, matrix);
    return packed;
  }

  [[nodiscard]] PackedWeight packed_shape(int rows, int columns, PackOptions options) const override {
    return Panels::shape(format(options), rows, columns, options.gated);
  }

  [[nodiscard]] Memory packed_bytes(const PackedWeight& weight) const override {
    return static_cast<const Panels&>(weight).memory;
  }

  std::shared_ptr<const PackedWeight> from_packed_bytes(const Memory& bytes, int rows, int columns,
                                                        PackOptions options) override {
    const auto packed = std::make_shared<Panels>(format(options), rows, columns, options.gated);
    packed->memory = bytes;
    return packed;
  }

  std::unique_ptr<KvStore> kv_store(int layers, Heads heads, bool exact) override {
    const Kernels& kernels = workers_.kernels;
    return make_kv_store(exact || precision_ == Precision::f32 ? kernels.kv_f32 : kernels.kv_half, layers, heads);
  }

  std::unique_ptr<KvStore> int8_kv_store(int layers, Heads heads) override {
    return make_kv_store(workers_.kernels.kv_int8, layers, heads);
  }

  std::unique_ptr<KvStore> state_store(int width) override { return std::make_unique<Pages>(sizeof(float) * width); }

  void embed(const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y) override {
    cpu::embed(workers_, table, ids, scale, residual, y);
  }

  void norm(Tensor x, const NormSpec& spec, Tensor residual, Tensor y) override {
    workers_.for_each(x.rows, x.columns, [&](int row, int /*thread*/) {
      workers_.kernels.norm(x.row(row), x.columns, spec, residual ? residual.row(row) : nullptr, y.row(row));
    });
  }

  void linear(Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y) override {
    cpu::linear(workers_, x, weight, epilogue, y);
  }

  void gather_rows(Tensor x, Ints rows, Tensor y) override {
    workers_.for_each(y.rows, y.columns,
                      [&](int row, int /*thread*/) { std::copy_n(x.row(rows[row]), y.columns, y.row(row)); });
  }

  void pool(std::span<const Pooled> sequences, PoolMode mode, Tensor y) override {
    for (int row = 0; const Pooled& each : sequences)
      pool_one(each.x, mode, each.first_position, y.slice_rows(row++, 1));
  }

  void rnn_cell(const CellStep& step, Tensor y) override {
    workers_.for_each(y.rows, std::int64_t{step.from_input.columns} * 4,
                      [&](int row, int /*thread*/) { workers_.kernels.rnn_cell(step, row, y.row(row)); });
  }

  void load_state(KvStore& store, Ints pages, Tensor y) override {
    workers_.for_each(y.rows, y.columns, [&](int row, int /*thread*/) {
      std::memcpy(y.row(row), static_cast<Pages&>(store).at(pages[row]), store.page_bytes());
    });
  }

  void save_state(Tensor x, KvStore& store, Ints pages) override {
    workers_.for_each(x.rows, x.columns, [&](int row, int /*thread*/) {
      std::memcpy(static_cast<Pages&>(store).at(pages[row]), x.row(row), store.page_bytes());
    });
  }

  void prepare_qkv(const QkvSpec& spec, Tensor q, Tensor k, Tensor v, KvLayer kv, Ints slots) override {
    cpu::prepare_qkv(workers_, spec, q, k, v, kv, slots);
  }

  std::unique_ptr<AttentionPlan> plan(const AttentionLayout& layout, Heads heads) override {
    return plan_attention(layout, heads, workers_.pool.size());
  }

  void attention(const AttentionPlan& plan, const AttentionSpec& spec, Tensor q, KvLayer kv, Tensor y) override {
    cpu::attention(workers_, plan, spec, q, kv, y);
  }

  void attention_weights(const AttentionLayout& layout, const AttentionSpec& spec, int head, Tensor q, KvLayer kv,
                         Tensor y) override {
    cpu::attention_weights(workers_, layout, spec, head, q, kv, y);
  }

  void copy_pages(KvStore& store, std::span<const PageCopy> copies) override {
    const auto& pages = static_cast<const Pages&>(store);
    workers_.pool.run(static_cast<int>(copies.size()) * pages.layers,
                      [&](int task, int /*thread*/) { pages.copy(copies[task / pages.layers], task % pages.layers); });
  }

  std::vector<Selected> select(Tensor logits, std::span<const Selection> selections) override {
    std::vector<Selected> selected(logits.rows);
    workers_.for_each(logits.rows, logits.columns, [&](int row, int /*thread*/) {
      selected[row] = cpu::select(workers_.kernels, std::span(logits.row(row), logits.columns), selections[row]);
    });
    return selected;
  }

 private:
  [[nodiscard]] const WeightFormat& format(PackOptions options) const {
    const Kernels& kernels = workers_.kernels;
    if (options.bits > 5) return options.bits == 8 ? kernels.int8 : kernels.int6;
    if (options.bits > 0) return options.bits == 5 ? kernels.int5 : kernels.int4;
    if (options.exact || precision_ == Precision::f32) return kernels.f32;
    return options.fine ? kernels.fine : kernels.half;
  }

  Workers workers_;
  Precision precision_;
  std::vector<std::unique_ptr<Backend>> lanes_;
  Slabs weights_;
  std::vector<std::shared_ptr<Scratch>> blocks_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Kernels& kernels, Precision precision, int threads) {
  return std::make_unique<CpuBackend>(kernels, precision, threads);
}

}  // namespace simak::cpu
