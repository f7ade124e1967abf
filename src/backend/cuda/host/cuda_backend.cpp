#include "backend/cuda/cuda_backend.h"

#include "backend/cuda/host/attention.h"
#include "backend/cuda/host/machine_limits.h"
#include "backend/cuda/host/pages.h"
#include "backend/cuda/host/products.h"
#include "backend/cuda/host/select.h"
#include "base/machine.h"

namespace simak::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend(bool is_bfloat16, int threads)
      : is_bfloat16_(is_bfloat16), products_(gpu_, is_bfloat16), readers_(threads) {}

  [[nodiscard]] DeviceInfo info() const override {
    return {fmt::format("cuda ({})", gpu_.properties.name), readers_.size(), kPageTokens};
  }
  [[nodiscard]] std::uint64_t free_memory() const override { return Gpu::free_memory(); }
  MachineLimits measure_limits() override { return cuda::measure_limits(gpu_, *this); }

  Buffer allocate(int rows, int columns) override {
    const Memory memory = gpu_.working(sizeof(float) * rows * columns);
    return {{items_at<float>(memory), rows, columns, columns}, memory};
  }

  Buffer upload(std::span<const float> values, int rows) override {
    const Memory memory = gpu_.upload(std::as_bytes(values));
    const int columns = static_cast<int>(values.size() / rows);
    return {{items_at<float>(memory), rows, columns, columns}, memory};
  }

  std::vector<float> download(Tensor x) override {
    std::vector<float> values(static_cast<std::size_t>(x.rows) * x.columns);
    gpu_.queue.read(values.data(), x.data, sizeof(float) * x.columns, x.rows, sizeof(float) * x.stride);
    return values;
  }

  std::shared_ptr<const PackedWeight> pack(const MatrixSource& matrix, PackOptions options) override {
    return products_.pack(matrix, options, readers_);
  }

  [[nodiscard]] PackedWeight packed_shape(int rows, int columns, PackOptions options) const override {
    return products_.packed_shape(rows, columns, options);
  }

  std::unique_ptr<KvStore> kv_store(int layers, Heads heads, bool exact) override {
    return make_kv_store(gpu_, layers, heads, is_bfloat16_ && !exact);
  }

  std::unique_ptr<KvStore> state_store(int width) override {
    return std::make_unique<Pages>(gpu_, sizeof(float) * width);
  }

  void embed(const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y) override {
    products_.embed(table, ids, scale, residual, y);
  }

  void norm(Tensor x, const NormSpec& spec, Tensor residual, Tensor y) override {
    products_.produce(y, [&](Output out) {
      gpu_.queue.launch(kernels().norm, {x.rows, 1, threads_for(x.columns)}, {x, spec, residual, out});
    });
  }

  void linear(Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y) override {
    products_.linear(x, weight, epilogue, y);
  }

  void feed_forward(Tensor x, const LinearStep& up, const LinearStep& down, Tensor y) override {
    Products::can_join(down.weight) ? products_.feed_forward(x, up, down, y) : Backend::feed_forward(x, up, down, y);
  }

  void gather_rows(Tensor x, Ints rows, Tensor y) override {
    move_each(y.rows, sizeof(float) * y.columns, [&](int row) { return Move{x.row(rows[row]), y.row(row)}; });
  }

  void pool(std::span<const Pooled> sequences, PoolMode mode, Tensor y) override {
    if (mode != PoolMode::first && mode != PoolMode::last) {
      return gpu_.queue.launch(kernels().pool, {y.rows, ceil_div(y.columns, kThreads)},
                               {gpu_.queue.stage(sequences), mode, y});
    }
    move_each(y.rows, sizeof(float) * y.columns, [&](int row) {
      const Tensor x = sequences[row].x;
      return Move{x.row(mode == PoolMode::first ? 0 : x.rows - 1), y.row(row)};
    });
  }

  void rnn_cell(const CellStep& step, Tensor y) override {
    gpu_.queue.launch(kernels().rnn_cell, grid_for(y.rows, y.columns), {step, y});
  }

  void load_state(KvStore& store, Ints pages, Tensor y) override {
    move_each(y.rows, store.page_bytes(), [&](int row) { return Move{page_of(store, pages[row]), y.row(row)}; });
  }

  void save_state(Tensor x, KvStore& store, Ints pages) override {
    move_each(x.rows, store.page_bytes(), [&](int row) { return Move{x.row(row), page_of(store, pages[row])}; });
  }

  void prepare_qkv(const QkvSpec& spec, Tensor q, Tensor k, Tensor v, KvLayer kv, Ints slots) override {
    cuda::prepare_qkv(gpu_, spec, q, k, v, kv, slots);
  }

  std::unique_ptr<AttentionPlan> plan(const AttentionLayout& layout, Heads /*heads*/) override {
    return plan_attention(layout);
  }

  void attention(const AttentionPlan& plan, const AttentionSpec& spec, Tensor q, KvLayer kv, Tensor y) override {
    products_.produce(y, [&](Output out) { cuda::attention(gpu_, plan, spec, q, kv, out); });
  }

  void attention_weights(const AttentionLayout& layout, const AttentionSpec& spec, int head, Tensor q, KvLayer kv,
                         Tensor y) override {
    cuda::attention_weights(gpu_, layout, spec, head, q, kv, y);
  }

  void copy_pages(KvStore& store, std::span<const PageCopy> copies) override {
    move_each(static_cast<int>(copies.size()), store.page_bytes(),
              [&](int i) { return Move{page_of(store, copies[i].from), page_of(store, copies[i].to)}; });
  }

  std::vector<Selected> select(Tensor logits, std::span<const Selection> selections) override {
    return cuda::select(gpu_, logits, selections);
  }

 private:
  static std::byte* page_of(const KvStore& store, int page) { return static_cast<const Pages&>(store).at(page); }

  template <class MoveOf>
  void move_each(int count, std::size_t bytes, const MoveOf& move_of) {
    std::vector<Move> moves(count);
    for (int i = 0; i < count; ++i) moves[i] = move_of(i);
    gpu_.move(moves, bytes);
  }

  bool is_bfloat16_;
  Gpu gpu_;
  Products products_;
  ThreadPool readers_;  ///< They read weights from their files.
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Options& options) {
  if (options.precision != Precision::f32 && options.precision != Precision::bf16) {
    fail(ErrorCode::unsupported, "--precision {} is not supported on --device cuda; use bf16 or f32, or --device cpu",
         options.precision == Precision::int8 ? "int8" : "int4");
  }
  if (options.kv_int8) {
    fail(ErrorCode::unsupported, "--kv-precision int8 is not supported on --device cuda; use auto, or --device cpu");
  }
  return std::make_unique<CudaBackend>(options.precision == Precision::bf16,
                                       options.threads > 0 ? options.threads : usable_cpus());
}

}  // namespace simak::cuda
