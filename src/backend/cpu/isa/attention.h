#pragma once

#include <type_traits>

#include "backend/cpu/isa/additive.h"
#include "backend/cpu/isa/kv_page.h"
#include "backend/cpu/isa/rows.h"

namespace simak::cpu {
namespace {

/// FlashAttention. A tile of queries meets one block of keys at a time, which gives each query a partial result:
/// the weighted sum of the block's values, its peak score and the sum of its weights. Partials are merged in the
/// order of their blocks. Scores are kept in base 2.
template <class Format>
class FlashAttention {
  using Block = RowBlock<Format>;
  using Cell = typename Format::Cell;
  using Page = KvPage<Format>;
  static constexpr int kPanel = Format::kPanel;
  static constexpr int kRows = Format::kRows;
  static constexpr int kScoreStride = kBlockKeys + 16;
  static constexpr int kStepBytes = 4 * kPanel * sizeof(Cell);
  static_assert(kTaskQueries % kRows == 0 && kBlockKeys <= Format::kBlock && kLanes <= kBiasMargin);

 public:
  /// A partial is the padded head, then the peak, then the sum of weights (zero while it is empty).
  static int partial_floats(Heads heads) { return round_up(heads.value_dim, kPanel) + 16; }

  static std::size_t scratch_bytes(Heads heads) {
    return sizeof(Block) * (kTaskQueries * ceil_div(heads.dim, Format::kBlock) + kRows) +
           sizeof(float) * (kRows * kScoreStride + (kTaskQueries + kRows) * partial_floats(heads));
  }

  static void attend(const AttentionTask& task) {
    [[maybe_unused]] const typename Format::Session session;
    FlashAttention self(task);
    self.encode_queries();
    float* totals = self.start_totals(task.partials ? task.partials : self.totals_);
    for (int block = task.first_block; block < task.end_block; ++block) {
      for (int first = 0; first < task.queries; first += kRows) {
        self.attend_tile(first, std::min(+kRows, task.queries - first), block, totals + first * self.stride_);
      }
    }
    if (!task.partials) self.write_output();
  }

  static void merge_partials(const AttentionTask& task) {
    FlashAttention self(task);
    self.start_totals(self.totals_);
    const float* partial = task.partials;
    for (int block = task.first_block; block < task.end_block; ++block) {
      for (int i = 0; i < task.queries; ++i, partial += self.stride_) {
        self.merge(partial, self.totals_ + i * self.stride_);
      }
    }
    self.write_output();
  }

  static void write_weights(const AttentionTask& task) {
    [[maybe_unused]] const typename Format::Session session;
    FlashAttention self(task);
    self.encode_queries();
    for (int block = task.first_block; block < task.end_block; ++block) {
      for (int first = 0; first < task.queries; first += kRows) {
        self.write_scores(first, std::min(+kRows, task.queries - first), block);
      }
    }
    for (int i = 0; i < task.queries; ++i) self.normalize_row(self.row_[i]);
  }

 private:
  struct Keys {
    int lo, hi;
  };

  explicit FlashAttention(const AttentionTask& task)
      : task_(task),
        dim_(task.spec->heads.dim),
        value_dim_(task.spec->heads.value_dim),
        peak_at_(round_up(value_dim_, kPanel)),
        stride_(partial_floats(task.spec->heads)),
        queries_(reinterpret_cast<Block*>(task.scratch)),
        weights_(queries_ + kTaskQueries * ceil_div(dim_, Format::kBlock)),
        scores_(reinterpret_cast<float*>(weights_ + kRows)),
        partials_(scores_ + kRows * kScoreStride),
        totals_(partials_ + kRows * stride_) {
    const int group = task.spec->heads.query / task.spec->heads.kv;
    for (int i = 0, row = task.first_query / group, head = task.first_query % group; i < task.queries; ++i) {
      row_[i] = row;
      head_[i] = task.kv_head * group + head;
      if (++head == group) {
        head = 0;
        ++row;
      }
    }
  }

  [[nodiscard]] std::byte* page_of(int key) const { return task_.pages[key / kPageTokens] + task_.page_offset; }

  [[nodiscard]] Keys visible(int query, int block) const {
    return {std::max(task_.key_lo[row_[query]], block * kBlockKeys),
            std::min(task_.key_hi[row_[query]], (block + 1) * kBlockKeys)};
  }

  void encode_queries() {
    for (int i = 0; i < task_.queries; ++i) {
      const float* query = task_.q.row(row_[i]) + head_[i] * dim_;
      for (int b = 0; b * Format::kBlock < dim_; ++b) {
        const float* values = query + b * Format::kBlock;
        const int count = block_depth<Format>(dim_, b);
        if constexpr (kInBytes<Format>) {
          Page::rotate_head(values, count, scores_);
          values = scores_;
        }
        encode_block(values, count, task_.spec->scale * kLog2E, queries_[b * kTaskQueries + i]);
      }
    }
  }

  float* start_totals(float* totals) const {
    for (int i = 0; i < task_.queries; ++i) totals[i * stride_ + peak_at_ + 1] = 0;
    return totals;
  }

  /// Leaves a tile's finished scores in `scores_`, and returns the keys that they are of.
  HWY_INLINE Keys score_tile(int first, int count, int block) {
    Keys any{(block + 1) * kBlockKeys, 0};
    for (int i = first; i < first + count; ++i) {
      if (const Keys keys = visible(i, block); keys.lo < keys.hi) {
        any = {std::min(any.lo, keys.lo), std::max(any.hi, keys.hi)};
      }
    }
    if (any.lo >= any.hi) return any;
    any.lo -= any.lo % kPageTokens;  // Buffers start here. Whole pages keep each key in the same vector lane.

    task_.spec->additive ? score_additive(first, count, any) : score(first, count, any);
    // Each stage ends in a reduction. Going through all rows in turn lets the processor overlap their latencies.
    for (int i = 0; i < count; ++i) find_peak(first + i, i, visible(first + i, block), any);
    return any;
  }

  void attend_tile(int first, int count, int block, float* totals) {
    const Keys any = score_tile(first, count, block);
    if (any.lo >= any.hi) return;
    for (int i = 0; i < count; ++i) weigh(i, any);
    for (int i = 0; i < count; ++i) {
      narrow_all<Format>(scores_ + i * kScoreStride, round_up(any.hi - any.lo, 2 * kLanes),
                         Format::kScaled ? 1 / weights_[i].scale : 1, weights_[i].words);
    }
    sum_values(count, any, block);
    for (int i = 0; i < count; ++i) merge(partials_ + i * stride_, totals + i * stride_);
  }

  void write_scores(int first, int count, int block) {
    const Keys any = score_tile(first, count, block);
    for (int i = 0; i < count; ++i) {
      const Keys own = visible(first + i, block);
      if (own.lo >= own.hi) continue;
      std::memcpy(task_.y.row(row_[first + i]) + own.lo, scores_ + i * kScoreStride + (own.lo - any.lo),
                  sizeof(float) * (own.hi - own.lo));
    }
  }

  /// Turns the scores that a row of y has for its visible keys into weights for all keys.
  void normalize_row(int row) const {
    const int lo = task_.key_lo[row];
    const int count = std::max(task_.key_hi[row] - lo, 0);
    float* y = task_.y.row(row);
    const float peak = RowKernels::maximum(y + lo, count);
    const float sum = RowKernels::sum_exp(y + lo, count, peak, kLog2E);
    for_vectors(count, [&](int i, auto lanes) {
      lanes.put(softmax_weight(lanes.get(y + lo + i) - splat(peak)) / splat(sum), y + lo + i);
    });
    std::memset(y, 0, sizeof(float) * lo);
    std::memset(y + lo + count, 0, sizeof(float) * (task_.y.columns - lo - count));
  }

  void score_additive([[maybe_unused]] int first, [[maybe_unused]] int count, [[maybe_unused]] Keys keys) {
    if constexpr (std::is_same_v<Format, Float32>) {
      for (int key = keys.lo; key < keys.hi; key += kPanel) {
        for (int i = first; i < first + count; ++i) {
          additive_scores(task_.spec->additive.row(head_[i]), task_.q.row(row_[i]) + head_[i] * dim_,
                          Page::key_column(page_of(key), dim_, key % kPageTokens), std::min(kPanel, keys.hi - key),
                          task_.spec->scale * kLog2E, scores_ + (i - first) * kScoreStride + (key - keys.lo));
        }
      }
    }
  }

  void score(int first, int count, Keys keys) {
    for (int key = keys.lo; key < keys.hi; key += kPanel) {
      const Column<Format> panel = Page::key_column(page_of(key), dim_, key % kPageTokens);
      Lookahead values{reinterpret_cast<const std::byte*>(panel.first) + Page::scales_at(dim_), kStepBytes};
      for (int b = 0; b * Format::kBlock < dim_; ++b) {
        const Cell* part = panel.block(b);
        Format::multiply(count, queries_ + b * kTaskQueries + first,
                         Columns<Cell>{&part, panel.words(b), panel.words(b), panel.strides},
                         {scores_ + (key - keys.lo), kScoreStride, b > 0}, values);
      }
    }
  }

  /// Calls `body(offset from keys.lo, page, slot)` for each pair of vectors of the keys.
  template <class Body>
  HWY_INLINE void for_key_pairs(Keys keys, Body body) const {
    for (int start = keys.lo; start < keys.hi; start += kPageTokens) {
      const std::byte* page = page_of(start);
#pragma GCC unroll 4
      for (int slot = 0; slot < kPageTokens; slot += 2 * kLanes) {
        if (start + slot < keys.hi) body(start + slot - keys.lo, page, slot);
      }
    }
  }

  /// Scales, caps, biases and masks one query's scores, and returns their peak. kPlain: only the scaling is needed.
  template <bool kPlain>
  HWY_INLINE float finish_scores(int query, float* scores, Keys own, Keys any) const {
    const float cap = task_.spec->softcap * kLog2E;
    const Tensor bias = task_.spec->bias;
    const int origin = bias.columns / 2 - task_.query_pos[row_[query]];
    const auto finish = [&](int i, const std::byte* page, int slot) {
      Floats x = load(scores + i);
      if constexpr (Format::kScaled) x = x * load(reinterpret_cast<const float*>(page) + slot);
      if constexpr (!kPlain) {
        const int key = any.lo + i;
        if (cap != 0) x = activate<Act::softcap>(x, cap);
        if (bias) {
          const int column = std::clamp(origin + key, 0, bias.columns - kLanes);
          x = hn::MulAdd(load(bias.row(head_[query]) + column), splat(kLog2E), x);
        }
        if (key < own.lo || key + kLanes > own.hi) {
          const auto position = hn::Iota(kInts, key);
          const auto seen = hn::AndNot(position < hn::Set(kInts, own.lo), position < hn::Set(kInts, own.hi));
          x = hn::IfThenElse(hn::RebindMask(kFloats, seen), x, splat(-INFINITY));
        }
      }
      store(x, scores + i);
      return x;
    };
    Floats peak = splat(-INFINITY);
    for_key_pairs(any, [&](int i, const std::byte* page, int slot) {
      peak = hn::Max(peak, hn::Max(finish(i, page, slot), finish(i + kLanes, page, slot + kLanes)));
    });
    return max_of(peak);
  }

  /// `query` is row `row` of the tile.
  HWY_INLINE void find_peak(int query, int row, Keys own, Keys any) {
    float* scores = scores_ + row * kScoreStride;
    const bool plain = own.lo == any.lo && own.hi == any.hi && any.hi % (2 * kLanes) == 0 && task_.spec->softcap == 0 &&
                       !task_.spec->bias;
    const float peak =
        plain ? finish_scores<true>(query, scores, own, any) : finish_scores<false>(query, scores, own, any);
    partials_[row * stride_ + peak_at_] = own.lo < own.hi ? peak : 0;
  }

  /// Turns a row's scores into weights.
  HWY_INLINE void weigh(int row, Keys any) {
    float* scores = scores_ + row * kScoreStride;
    float* partial = partials_ + row * stride_;
    const float peak = partial[peak_at_];
    Floats sum = zeros();
    Floats squares = zeros();
    const std::size_t scales_at = Page::scales_at(dim_);
    for_key_pairs(any, [&](int i, [[maybe_unused]] const std::byte* page, [[maybe_unused]] int slot) {
      Floats low = softmax_weight(load(scores + i) - splat(peak));
      Floats high = softmax_weight(load(scores + i + kLanes) - splat(peak));
      sum = sum + (low + high);
      if constexpr (Format::kScaled) {  // A value's scale runs along this product's depth, so its weight carries it.
        const float* scales = reinterpret_cast<const float*>(page + scales_at) + slot;
        low = low * load(scales);
        high = high * load(scales + kLanes);
        squares = squares + hn::MulAdd(low, low, high * high);
      }
      store(low, scores + i);
      store(high, scores + i + kLanes);
    });
    partial[peak_at_ + 1] = sum_of(sum);
    if constexpr (Format::kScaled) weights_[row].scale = step_for<Format>(sum_of(squares));
  }

  void sum_values(int count, Keys keys, int block) {
    const int next = (block + 1) * kBlockKeys;
    const int end = task_.key_hi[row_[0]];
    for (int panel = 0; panel * kPanel < value_dim_; ++panel) {
      const Cell* parts[kBlockKeys / kPageTokens];
      for (int key = keys.lo, i = 0; key < keys.hi; key += kPageTokens) {
        parts[i++] = reinterpret_cast<const Cell*>(page_of(key) + Page::values_at(dim_, panel));
      }
      const int coming = next + panel * kPageTokens;
      Lookahead ahead{page_of(coming < end && keys.hi == next && next > task_.key_lo[row_[0]] ? coming : keys.lo),
                      static_cast<int>(Page::scales_at(dim_) * 4 * Format::kPack / kBlockKeys)};
      Format::multiply(
          count, weights_,
          Columns<Cell>{parts, Page::kPageWords, words_of<Format>(keys.hi - keys.lo), Column<Format>::kDense},
          {partials_ + panel * kPanel, stride_, false}, ahead);
    }
  }

  HWY_INLINE void merge(const float* partial, float* total) const {
    const float peak = partial[peak_at_];
    const float weight = partial[peak_at_ + 1];
    if (weight == 0) return;
    if (total[peak_at_ + 1] == 0) {
      for (int i = 0; i < peak_at_; i += kLanes) store(load(partial + i), total + i);
      total[peak_at_] = peak;
      total[peak_at_ + 1] = weight;
      return;
    }
    const float top = std::max(peak, total[peak_at_]);
    const Floats old_share = softmax_weight(splat(total[peak_at_] - top));
    const Floats new_share = softmax_weight(splat(peak - top));
    for (int i = 0; i < peak_at_; i += kLanes) {
      store(hn::MulAdd(load(partial + i), new_share, load(total + i) * old_share), total + i);
    }
    total[peak_at_] = top;
    total[peak_at_ + 1] = total[peak_at_ + 1] * hn::GetLane(old_share) + weight * hn::GetLane(new_share);
  }

  void write_output() const {
    for (int i = 0; i < task_.queries; ++i) {
      const float* total = totals_ + i * stride_;
      const float weight = total[peak_at_ + 1];
      float* y = task_.y.row(row_[i]) + head_[i] * value_dim_;
      for_vectors(value_dim_, [&](int j, auto lanes) {
        lanes.put(weight == 0 ? zeros() : load(total + j) * splat(1 / weight), y + j);
      });
    }
  }

  const AttentionTask& task_;
  const int dim_;
  const int value_dim_;
  const int peak_at_;
  const int stride_;      // Of partials.
  Block* const queries_;  // [depth block][kTaskQueries]
  Block* const weights_;  // These three are for one tile.
  float* const scores_;
  float* const partials_;
  float* const totals_;  // For every query.
  int row_[kTaskQueries];
  int head_[kTaskQueries];
};

}  // namespace
}  // namespace simak::cpu
