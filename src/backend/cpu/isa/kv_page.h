#pragma once

#include "backend/cpu/isa/formats.h"
#include "backend/cpu/isa/rotation.h"
#include "backend/cpu/kernels.h"

namespace simak::cpu {
namespace {

/// One head's keys and values in one page, laid out as the right operands of attention's two products:
///   a scale for each key, where the format has scales
///   panels whose columns are keys, and whose depth is the head
///   a scale for each value, likewise
///   panels whose columns are parts of the head, and whose depth is the page's keys
/// A masked key's score is replaced, so unused key slots may hold anything. Its weight is zero, so unused value slots
/// need only be finite.
template <class Format>
struct KvPage {
  using Cell = typename Format::Cell;
  static constexpr int kPanel = Format::kPanel;
  static constexpr int kPageWords = kPageTokens / Format::kPack;
  static constexpr std::size_t kValuePanelBytes = sizeof(Cell) * kPageWords * kPanel;

  static constexpr std::size_t kScaleBytes = Format::kScaled ? kPageTokens * sizeof(float) : 0;

  /// The panel that `slot` is in.
  static std::size_t keys_at(int dim, int slot) {
    return kScaleBytes + sizeof(Cell) * (slot - slot % kPanel) * words_of<Format>(dim);
  }
  static Column<Format> key_column(std::byte* page, int dim, int slot) {
    return {reinterpret_cast<Cell*>(page + keys_at(dim, slot)) + slot % kPanel, dim, Column<Format>::kDense};
  }
  static std::size_t scales_at(int dim) { return keys_at(dim, kPageTokens); }
  static std::size_t values_at(int dim, int panel) { return scales_at(dim) + kScaleBytes + panel * kValuePanelBytes; }
  static std::size_t bytes(Heads heads) {
    return round_up<std::size_t>(values_at(heads.dim, ceil_div(heads.value_dim, kPanel)), 64);
  }

  /// Keys have a few large channels, so in 8 bits they are rotated, and queries likewise. `to` may be `x`.
  static void rotate_head(const float* x, int count, float* to) {
    const int whole = count / kUnit * kUnit;
    rotate_spans(whole, to, [&](int i, auto lanes) {
      return lanes.get(x + i) * splat(1 / std::sqrt(static_cast<float>(span_at(i, whole))));
    });
    std::memmove(to + whole, x + whole, sizeof(float) * (count - whole));
  }

  /// A scale ends a long chain of steps. Finding all rows' first lets the processor overlap them.
  static void store_kv(Tensor keys, Tensor values, std::byte* page, const std::int32_t* slots) {
    const int dim = keys.columns;
    float key_steps[kPageTokens];
    float value_steps[kPageTokens];
    for (int row = 0; row < keys.rows; ++row) {
      if constexpr (kInBytes<Format>) rotate_head(keys.row(row), dim, keys.row(row));
      key_steps[row] = Column<Format>::scale_for(keys.row(row), dim);
      value_steps[row] = 1;
      if constexpr (Format::kScaled) {
        value_steps[row] = (peak_of(values.row(row), values.columns) + 1e-18F) * (1 / Format::kValuePeak);
      }
    }
    for (int row = 0; row < keys.rows; ++row) {
      const int slot = slots[row] % kPageTokens;
      if constexpr (Format::kScaled) {
        if (slot == 0) std::memset(page + scales_at(dim), 0, kScaleBytes);
        reinterpret_cast<float*>(page)[slot] = key_steps[row];
        reinterpret_cast<float*>(page + scales_at(dim))[slot] = value_steps[row];
      }
      key_column(page, dim, slot).pack(keys.row(row), key_steps[row]);
      store_value(values.row(row), values.columns, 1 / value_steps[row], page + values_at(dim, 0), slot);
    }
  }

  static void copy_kv(const std::byte* from, std::byte* to, Heads heads, int tokens) {
    const int dim = heads.dim;
    const auto copy = [&](std::size_t at, std::size_t count) { std::memcpy(to + at, from + at, count); };
    copy(0, keys_at(dim, round_up(tokens, kPanel)));
    if constexpr (Format::kScaled) {  // Any integer is finite, so the unused ones need not be copied.
      copy(scales_at(dim), kScaleBytes);
      for (int panel = 0; panel * kPanel < heads.value_dim; ++panel) {
        copy(values_at(dim, panel), ceil_div(tokens, Format::kPack) * kPanel * sizeof(Cell));
      }
    } else {
      copy(scales_at(dim), bytes(heads) - scales_at(dim));
    }
  }

 private:
  static HWY_INLINE void store_value(const float* value, int count, float factor, std::byte* panel, int slot) {
    for (int i = 0; i < count; i += kPanel, panel += kValuePanelBytes) {
      alignas(64) Word words[kPanel + Format::kStep] = {};
      narrow_all<Format>(value + i, std::min(kPanel, count - i), factor, words);
      Cell* to = reinterpret_cast<Cell*>(panel) + slot / Format::kPack * kPanel;
      // A product reads slots up to the next multiple of the step.
      if (!Format::kScaled && slot % Format::kStep == 0) {
        std::memset(to, 0, sizeof(Word) * kPanel * Format::kStep / Format::kPack);
      }
      place(words, to, slot);
    }
  }

  /// Puts a panel's worth of one value into its half of each word: two adjacent keys share the words.
  static HWY_INLINE void place(const Word* words, Cell* to, [[maybe_unused]] int slot) {
    if constexpr (Format::kPack == 1) {
      std::memcpy(to, words, kPanel * sizeof(Word));
    } else if constexpr (kInBytes<Format>) {
      const auto* from = reinterpret_cast<const std::int16_t*>(words);
      auto* bytes = reinterpret_cast<std::int8_t*>(to) + slot % 2;
      for (int i = 0; i < kPanel; ++i) bytes[2 * i] = static_cast<std::int8_t>(from[i]);
    } else {
      const hn::RebindToUnsigned<FloatTag> wide;
      const hn::Rebind<std::uint16_t, FloatTag> narrow;
      for (int i = 0; i < kPanel; i += kLanes) {
        auto pairs = hn::PromoteTo(wide, hn::LoadU(narrow, reinterpret_cast<const std::uint16_t*>(words) + i));
        if (slot % 2 == 1) pairs = hn::ShiftLeft<16>(pairs) | (hn::LoadU(wide, to + i) & hn::Set(wide, 0xFFFF));
        hn::StoreU(pairs, wide, to + i);
      }
    }
  }
};

}  // namespace
}  // namespace simak::cpu
