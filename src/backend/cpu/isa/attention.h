#pragma once

#include <limits>
#include <type_traits>

#include "backend/cpu/isa/additive.h"
#include "backend/cpu/isa/kv_page.h"
#include "backend/cpu/isa/page_fetch.h"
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
  using Fetch = PageFetch<Format::kPanel>;
  static constexpr int kPanel = Format::kPanel;
  static constexpr int kRows = Format::kRows;
  static constexpr int kScoreStride = kBlockKeys + 16;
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
      self.enter(block);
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
      self.enter(block);
      for (int first = 0; first < task.queries; first += kRows) {
        self.write_scores(first, std::min(+kRows, task.queries - first), block);
      }
    }
    for (int i = 0; i < task.queries; ++i) self.normalize_row(self.row_[i]);
  }

 private:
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

  [[nodiscard]] std::size_t head_bytes() const { return Page::bytes(task_.spec->heads); }

  [[nodiscard]] Keys visible(int query, int block) const {
    return {std::max(task_.key_lo[row_[query]], block * kBlockKeys),
            std::min(task_.key_hi[row_[query]], (block + 1) * kBlockKeys)};
  }

  /// The keys of a block that any of some queries see, from the start of a page. That keeps each key in the same vector
  /// lane, whatever its neighbours see.
  [[nodiscard]] HWY_INLINE Keys seen_by(int first, int count, int block) const {
    Keys any{(block + 1) * kBlockKeys, 0};
    for (int i = first; i < first + count; ++i) {
      if (const Keys keys = visible(i, block); keys.lo < keys.hi) {
        any = {std::min(any.lo, keys.lo), std::max(any.hi, keys.hi)};
      }
    }
    return {any.lo - any.lo % kPageTokens, any.hi};
  }

  // Here and below, each stage ends in a reduction. Going through all rows in turn lets the processor overlap them.
  void encode_queries() {
    for (int b = 0; b * Format::kBlock < dim_; ++b) {
      const int count = block_depth<Format>(dim_, b);
      const auto query = [&](int i) {
        const float* values = task_.q.row(row_[i]) + head_[i] * dim_ + b * Format::kBlock;
        if constexpr (kInBytes<Format>) Page::rotate_head(values, count, scores_);
        return kInBytes<Format> ? scores_ : values;
      };
      float steps[kTaskQueries];
      for (int i = 0; i < task_.queries; ++i) steps[i] = step_of<Format>(query(i), count);
      for (int i = 0; i < task_.queries; ++i) {
        encode_block(query(i), count, steps[i], task_.spec->scale * kLog2E, queries_[b * kTaskQueries + i]);
      }
    }
  }

  /// Joins the scales of a block's pages.
  void enter(int block) {
    const Keys keys = seen_by(0, task_.queries, block);
    for (int key = keys.lo; key < keys.hi; key += kPageTokens) {
      std::memcpy(key_scales_ + key % kBlockKeys, page_of(key), Page::kScaleBytes);
      std::memcpy(value_scales_ + key % kBlockKeys, page_of(key) + Page::scales_at(dim_), Page::kScaleBytes);
    }
  }

  float* start_totals(float* totals) const {
    for (int i = 0; i < task_.queries; ++i) totals[i * stride_ + peak_at_ + 1] = 0;
    return totals;
  }

  /// Leaves a tile's finished scores in `scores_`, and returns the keys that they are of.
  HWY_INLINE Keys score_tile(int first, int count, int block) {
    const Keys any = seen_by(first, count, block);
    if (any.lo >= any.hi) return any;
    task_.spec->additive ? score_additive(first, count, any) : score(first, count, any);
    Floats peaks[kRows];
    const bool plain = task_.spec->softcap == 0 && !task_.spec->bias;
    for (int i = 0; i < count; ++i) {
      const Keys own = visible(first + i, block);
      float* scores = scores_ + i * kScoreStride;
      peaks[i] =
          plain ? finish_scores<true>(first + i, scores, own, any) : finish_scores<false>(first + i, scores, own, any);
    }
    for (int i = 0; i < count; ++i) partials_[i * stride_ + peak_at_] = max_of(peaks[i]);
    return any;
  }

  void attend_tile(int first, int count, int block, float* totals) {
    const Keys any = score_tile(first, count, block);
    if (any.lo >= any.hi) return;
    const int keys = round_up(any.hi - any.lo, 2 * kLanes);
    Floats sums[kRows];
    Floats squares[kRows];
    for (int i = 0; i < count; ++i) weigh(i, value_scales_ + any.lo % kBlockKeys, keys, sums[i], squares[i]);
    float factors[kRows];
    for (int i = 0; i < count; ++i) {
      partials_[i * stride_ + peak_at_ + 1] = sum_of(sums[i]);
      if constexpr (Format::kScaled) weights_[i].scale = step_for<Format>(sum_of(squares[i]));
      factors[i] = Format::kScaled ? 1 / weights_[i].scale : 1;
    }
    for (int i = 0; i < count; ++i) narrow_all<Format>(scores_ + i * kScoreStride, keys, factors[i], weights_[i].words);
    sum_values(first, count, any, block);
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

  [[nodiscard]] HWY_INLINE Fetch values_of(Keys keys, int products, int words) const {
    const std::size_t at = Page::values_at(dim_, 0);
    return Fetch(task_.pages, keys, task_.page_offset + at, head_bytes() - at, products, words);
  }

  /// The first tile also fetches the block's values.
  void score(int first, int count, Keys keys) {
    const int panels = ceil_div(keys.hi - keys.lo, kPanel);
    const Fetch values = first > 0 ? Fetch{} : values_of(keys, panels, words_of<Format>(dim_));
    for (int i = 0, key = keys.lo; i < panels; ++i, key += kPanel) {
      const Column<Format> panel = Page::key_column(page_of(key), dim_, key % kPageTokens);
      Lookahead ahead = values.during(i);
      for (int b = 0; b * Format::kBlock < dim_; ++b) {
        const Cell* part = panel.block(b);
        Format::multiply(count, queries_ + b * kTaskQueries + first,
                         Columns<Cell>{&part, panel.words(b), panel.words(b), panel.strides},
                         {scores_ + (key - keys.lo), kScoreStride, b > 0}, ahead);
      }
    }
  }

  /// Scales, caps, biases and masks one query's scores, and returns each lane's peak. kPlain: no cap and no bias.
  template <bool kPlain>
  HWY_INLINE Floats finish_scores(int query, float* scores, Keys own, Keys any) const {
    const float* scales = key_scales_ + any.lo % kBlockKeys;
    const float cap = task_.spec->softcap * kLog2E;
    const Tensor bias = task_.spec->bias;
    const int origin = bias.columns / 2 - task_.query_pos[row_[query]] + any.lo;
    const float* biases = bias ? bias.row(head_[query]) : nullptr;
    const auto finished = [&](int i) {
      Floats x = load(scores + i);
      if constexpr (Format::kScaled) x = x * load(scales + i);
      if (!kPlain && cap != 0) x = activate<Act::softcap>(x, cap);
      if (!kPlain && biases) {
        x = hn::MulAdd(load(biases + std::clamp(origin + i, 0, bias.columns - kLanes)), splat(kLog2E), x);
      }
      return x;
    };
    const int lo = own.lo - any.lo;
    const int hi = std::min(own.hi, any.hi) - any.lo;
    const auto masked = [&](int i) {
      const auto position = hn::Iota(kInts, i);
      const auto seen = hn::AndNot(position < hn::Set(kInts, lo), position < hn::Set(kInts, hi));
      return hn::IfThenElse(hn::RebindMask(kFloats, seen), finished(i), splat(-INFINITY));
    };
    Floats peak = splat(std::numeric_limits<float>::lowest());  // Finite, so that a row with no key gets no NaN.
    const auto keep = [&](int i, Floats low, Floats high) {
      store(low, scores + i);
      store(high, scores + i + kLanes);
      peak = hn::Max(peak, hn::Max(low, high));
    };
    const int end = any.hi - any.lo;
    int i = 0;
    for (; i < std::min(lo, end); i += 2 * kLanes) keep(i, masked(i), masked(i + kLanes));
    for (; i + 2 * kLanes <= hi; i += 2 * kLanes) keep(i, finished(i), finished(i + kLanes));
    for (; i < end; i += 2 * kLanes) keep(i, masked(i), masked(i + kLanes));
    return peak;
  }

  /// Turns a row's scores into weights. Those that are then rounded to 16 bits need no more than a rough exponential.
  HWY_INLINE void weigh(int row, const float* scales, int keys, Floats& sum_out, Floats& squares_out) const {
    constexpr bool kRough = Format::kPack > 1;
    float* scores = scores_ + row * kScoreStride;
    const Floats peak = splat(partials_[row * stride_ + peak_at_]);
    Floats sum = zeros();
    Floats squares = zeros();
    for (int i = 0; i < keys; i += 2 * kLanes) {
      Floats low = softmax_weight<kRough>(load(scores + i) - peak);
      Floats high = softmax_weight<kRough>(load(scores + i + kLanes) - peak);
      sum = sum + (low + high);
      if constexpr (Format::kScaled) {  // A value's scale runs along this product's depth, so its weight carries it.
        low = low * load(scales + i);
        high = high * load(scales + i + kLanes);
        squares = squares + hn::MulAdd(low, low, high * high);
      }
      store(low, scores + i);
      store(high, scores + i + kLanes);
    }
    sum_out = sum;
    squares_out = squares;
  }

  /// The keys and scales that are wanted after a block: the next block's, or else the next head's first.
  [[nodiscard]] Fetch coming_keys(int block, int products, int words) const {
    Keys keys = seen_by(0, 1, block + 1);
    std::size_t offset = task_.page_offset;
    if (keys.lo >= keys.hi && task_.kv_head + 1 < task_.spec->heads.kv) {
      keys = seen_by(0, 1, task_.key_lo[row_[0]] / kBlockKeys);
      offset += head_bytes();
    }
    return Fetch(task_.pages, keys, offset, Page::values_at(dim_, 0), products, words);
  }

  void sum_values(int first, int count, Keys keys, int block) {
    const int panels = ceil_div(value_dim_, kPanel);
    const int words = words_of<Format>(keys.hi - keys.lo);
    const Fetch coming = first > 0 ? Fetch{} : coming_keys(block, panels, words);
    for (int panel = 0; panel < panels; ++panel) {
      const Cell* parts[kBlockKeys / kPageTokens];
      for (int key = keys.lo, i = 0; key < keys.hi; key += kPageTokens) {
        parts[i++] = reinterpret_cast<const Cell*>(page_of(key) + Page::values_at(dim_, panel));
      }
      Lookahead ahead = coming.during(panel);
      Format::multiply(count, weights_, Columns<Cell>{parts, Page::kPageWords, words, Column<Format>::kDense},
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
  alignas(64) float key_scales_[kBlockKeys];
  alignas(64) float value_scales_[kBlockKeys];
};

}  // namespace
}  // namespace simak::cpu
