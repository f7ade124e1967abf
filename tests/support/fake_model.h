#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "backend/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "nn/model.h"
#include "search/search.h"

namespace simak::test {

inline constexpr int kFakePage = 4;

/// What the fake model keeps in a slot. Each links to the one before, so a wrong page breaks the chain.
struct Slot {
  int position = -1;
  std::uint64_t previous = 0;
  std::uint64_t state = 0;
};

struct FakeStore : KvStore {
  [[nodiscard]] std::size_t page_bytes() const override { return kFakePage; }
  void grow(int pages) override { cells.resize(pages * kFakePage); }
  std::vector<Slot> cells;
};

/// The CPU's selection and pooling, over small pages of `Slot`s that count as one byte each.
class FakeBackend final : public Backend {
 public:
  [[nodiscard]] DeviceInfo info() const override { return {"fake", 1, kFakePage}; }
  [[nodiscard]] std::uint64_t free_memory() const override { return 1 << 20; }
  Buffer allocate(int rows, int columns) override { return cpu_->allocate(rows, columns); }
  Buffer upload(std::span<const float> values, int rows) override { return cpu_->upload(values, rows); }
  std::vector<float> download(Tensor x) override { return cpu_->download(x); }
  void gather_rows(Tensor x, Ints rows, Tensor y) override { cpu_->gather_rows(x, rows, y); }
  void pool(std::span<const Pooled> sequences, PoolMode mode, Tensor y) override { cpu_->pool(sequences, mode, y); }
  std::vector<Selected> select(Tensor logits, std::span<const Selection> selections) override {
    return cpu_->select(logits, selections);
  }
  std::unique_ptr<KvStore> kv_store(int, Heads, bool) override {
    auto store = std::make_unique<FakeStore>();
    stores.push_back(store.get());
    return store;
  }
  void copy_pages(KvStore& store, std::span<const PageCopy> copies) override {
    std::vector<Slot>& cells = static_cast<FakeStore&>(store).cells;
    for (const auto [from, to, tokens] : copies) {
      for (const PageCopy& other : copies) EXPECT_NE(other.to, from);
      for (int i = 0; i < kFakePage; ++i)
        cells.at(to * kFakePage + i) = i < tokens ? cells.at(from * kFakePage + i) : Slot{};
    }
  }

  MachineLimits measure_limits() override { std::abort(); }
  std::shared_ptr<const PackedWeight> pack(const MatrixSource&, PackOptions) override { std::abort(); }
  [[nodiscard]] PackedWeight packed_shape(int, int, PackOptions) const override { std::abort(); }
  std::unique_ptr<KvStore> state_store(int) override { std::abort(); }
  void rnn_cell(const CellStep&, Tensor) override { std::abort(); }
  void load_state(KvStore&, Ints, Tensor) override { std::abort(); }
  void save_state(Tensor, KvStore&, Ints) override { std::abort(); }
  void attention_weights(const AttentionLayout&, const AttentionSpec&, int, Tensor, KvLayer, Tensor) override {
    std::abort();
  }
  void embed(const PackedWeight&, Ints, float, Tensor, Tensor) override { std::abort(); }
  void norm(Tensor, const NormSpec&, Tensor, Tensor) override { std::abort(); }
  void linear(Tensor, const PackedWeight&, const Epilogue&, Tensor) override { std::abort(); }
  void prepare_qkv(const QkvSpec&, Tensor, Tensor, Tensor, KvLayer, Ints) override { std::abort(); }
  std::unique_ptr<AttentionPlan> plan(const AttentionLayout&, Heads) override { std::abort(); }
  void attention(const AttentionPlan&, const AttentionSpec&, Tensor, KvLayer, Tensor) override { std::abort(); }

  std::vector<FakeStore*> stores;  ///< One for each cache group, once a scheduler has been made.

 private:
  std::unique_ptr<Backend> cpu_ = cpu::make_backend(cpu::best_kernels(""), Precision::f32, 1);
};

/// A row's hidden state, which is also its logits, is a hash of the source and the tokens up to it. The model gets that
/// from the cache alone, and throws unless every key that a row sees is the right one. Windows must be 2 or more.
class FakeModel final : public Model {
 public:
  FakeModel(Family family, std::vector<CacheGroup> groups, int vocabulary) {
    info = {.architecture = "fake",
            .family = family,
            .task = Task::next_token,
            .width = vocabulary,
            .vocabulary = vocabulary,
            .source_vocabulary = vocabulary,
            .groups = std::move(groups)};
  }

  Buffer encode(Pass& pass) const override { return run(pass, false); }
  Buffer decode(Pass& pass) const override { return run(pass, true); }

  /// The state after a token that is computed when its sequence has `length` tokens.
  [[nodiscard]] std::uint64_t next_state(std::uint64_t state, Token token, int length) const {
    const bool is_long = info.threshold && length > info.threshold->length;
    return random_bits(random_bits(state, token), !is_long ? 0 : info.threshold->recomputes ? 1 : length);
  }
  void write_hidden(std::uint64_t state, float* row) const {
    for (int i = 0; i < info.width; ++i) row[i] = static_cast<float>(random_bits(state, i) >> 44) * 0x1p-18F;
  }

  std::function<void(const Batch&)> on_pass;
  /// May change an output row, given its position and token.
  std::function<void(int, Token, float*)> edit;

 private:
  static void require(bool condition, const char* rule) {
    if (!condition) throw std::logic_error(rule);
  }

  /// Follows a row's keys up to `end`, and returns the last one's state.
  static std::uint64_t follow(const FakeStore& store, const AttentionLayout& layout, int row, int end) {
    const auto segment = std::ranges::upper_bound(layout.row_start, row) - layout.row_start.begin() - 1;
    const int* pages = layout.page_ids.data() + layout.page_start[segment];
    std::uint64_t state = 0;
    for (int lo = layout.key_lo[row], key = lo; key < end; ++key) {
      const Slot& cell = store.cells.at(pages[key / kFakePage] * kFakePage + key % kFakePage);
      require(cell.position == key && (key == lo || cell.previous == state), "a row sees a wrong key");
      state = cell.state;
    }
    return state;
  }

  Buffer run(Pass& pass, bool decoding) const {
    const Batch& batch = pass.batch;
    if (on_pass) on_pass(batch);
    const std::vector<FakeStore*>& stores = static_cast<FakeBackend&>(pass.ops).stores;
    std::vector<std::uint64_t> states;
    for (int row = 0; row < batch.rows(); ++row) {
      const int position = batch.positions[row];
      std::optional<std::uint64_t> previous;
      std::uint64_t source = 0;
      for (int g = 0; const CacheGroup& group : info.groups) {
        const AttentionLayout& layout = batch.groups[g].layout;
        const FakeStore& store = *stores[g++];
        if (decoding && group.kind == CacheKind::cross) source = follow(store, layout, row, layout.key_hi[row]);
        if (group.kind != (decoding ? CacheKind::self : CacheKind::scratch)) continue;
        require(layout.key_lo[row] == std::max(position - group.mask.before, 0), "a wrong window");
        require(!decoding || layout.key_hi[row] == position + 1, "a mask that is not causal");
        const std::uint64_t seen = follow(store, layout, row, position);
        require(previous.value_or(seen) == seen, "the groups disagree");
        previous = seen;
      }
      states.push_back(next_state(*previous ^ source, batch.tokens[row], batch.lengths[row]));
      for (int g = 0; const GroupBatch& group : batch.groups) {
        if (!group.slots.empty()) stores[g]->cells.at(group.slots[row]) = {position, *previous, states.back()};
        ++g;
      }
    }
    Buffer hidden = pass.ops.allocate(static_cast<int>(batch.output_rows.size()), info.width);
    for (int i = 0; const int row : batch.output_rows) {
      write_hidden(states[row], hidden.row(i));
      if (edit) edit(batch.positions[row], batch.tokens[row], hidden.row(i));
      ++i;
    }
    return hidden;
  }
};

}  // namespace simak::test
