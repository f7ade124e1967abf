#include "nn/pass.h"

#include <algorithm>
#include <ranges>

#include "nn/rope.h"

namespace simak {
namespace {

/// Captured weights are made for so many at a time.
constexpr int kCapturedValues = 1 << 20;
/// From so many rows on, their sines are worth all threads.
constexpr std::size_t kFewestSharedRotations = 32;

/// Only some of a layout's rows, which ascend.
template <std::ranges::range Rows>
AttentionLayout part_of(const AttentionLayout& layout, const Rows& rows) {
  AttentionLayout part;
  int segment = -1;
  for (const int row : rows) {
    if (row >= layout.row_start[segment + 1]) {
      while (row >= layout.row_start[segment + 1]) ++segment;
      const int first = layout.page_start[segment];
      part.add_segment(Ints(layout.page_ids).subspan(first, layout.page_start[segment + 1] - first));
    }
    part.add_row(layout.query_pos[row], layout.key_lo[row], layout.key_hi[row]);
  }
  return part;
}

}  // namespace

void Pass::store(CacheSlot cache, const QkvSpec& spec, Tensor q, Tensor k, Tensor v) {
  ops.prepare_qkv(spec, q, k, v, layer_of(cache), batch.groups[cache.group].slots);
}

Buffer Pass::attend(CacheSlot cache, const AttentionSpec& spec, Tensor q, int rows) {
  Buffer y = ops.allocate(rows, spec.heads.query * spec.heads.value_dim);
  attend(cache, spec, q, y);
  return y;
}

void Pass::attend(CacheSlot cache, const AttentionSpec& spec, Tensor q, Tensor y) {
  const GroupBatch& group = batch.groups[cache.group];
  if (y.rows == q.rows) {
    auto& plan = plans_[cache.group];
    if (!plan) plan = ops.plan(group.layout, spec.heads);
    ops.attention(*plan, spec, q, layer_of(cache), y);
  } else if (y.rows > 0) {
    const AttentionLayout layout = part_of(group.layout, batch.output_rows);
    ops.attention(*ops.plan(layout, spec.heads), spec, outputs_of(q), layer_of(cache), y);
  }
  for (const Capture& wanted : group.captures) capture(cache, spec, q, wanted);
}

Buffer Pass::outputs_of(Tensor x) {
  Buffer kept = ops.allocate(static_cast<int>(batch.output_rows.size()), x.columns);
  ops.gather_rows(x, batch.output_rows, kept);
  return kept;
}

// A second pass over these rows alone, so no result depends on whether anything is captured.
void Pass::capture(CacheSlot cache, const AttentionSpec& spec, Tensor q, const Capture& wanted) {
  AttentionMap& map = *wanted.map;
  const auto layer = std::ranges::find(map.layers, cache.depth);
  if (layer == map.layers.end()) return;
  const int most = std::max(kCapturedValues / map.keys, 1);
  for (int first = wanted.first_row, end = first + wanted.rows; first < end; first += most) {
    const int count = std::min(most, end - first);
    const AttentionLayout layout = part_of(batch.groups[cache.group].layout, std::views::iota(first, first + count));
    const Buffer weights = ops.allocate(count, map.keys);
    for (std::size_t head = 0; head < map.heads.size(); ++head) {
      ops.attention_weights(layout, spec, map.heads[head], q.slice_rows(first, count), layer_of(cache), weights);
      float* rows = map.weights.data() + map.offset(layer - map.layers.begin(), head);
      std::ranges::copy(ops.download(weights), rows + std::ptrdiff_t{layout.query_pos.front()} * map.keys);
    }
  }
}

Buffer Pass::load_state(CacheSlot cache, int width) {
  Buffer state = ops.allocate(batch.rows(), width);
  ops.load_state(*stores_[cache.group], batch.groups[cache.group].previous_pages, state);
  return state;
}

void Pass::save_state(CacheSlot cache, Tensor x) {
  ops.save_state(x, *stores_[cache.group], batch.groups[cache.group].slots);
}

Tensor Pass::rotation(const Rope& rope) {
  Buffer& table = rotations_[&rope];
  if (table) return table;
  const std::size_t rows = batch.rows();
  std::vector<float> values(rows * rope.width());
  const std::size_t lanes = rows < kFewestSharedRotations ? 1 : ops.info().lanes;
  const auto fill = [&](int lane, Backend& /*own*/) {
    const std::size_t first = rows * lane / lanes;
    const std::size_t count = rows * (lane + 1) / lanes - first;
    rope.fill_rotations(Ints(batch.positions).subspan(first, count), Ints(batch.lengths).subspan(first, count),
                        values.data() + first * rope.width());
  };
  lanes == 1 ? fill(0, ops) : ops.in_lanes(fill);
  table = ops.upload(values, batch.rows());
  return table;
}

}  // namespace simak
