#pragma once

#include "backend/cpu/isa/byte_products.h"
#include "backend/cpu/kernels.h"

namespace simak::cpu {
namespace {

/// A weight of `Bits` bits a value. With m the mean of its rows, S the spread of each input about that mean, and H a
/// rotation, x W^T = x m^T + (x S H) ((W - m) H / S)^T. The two factors of the last product are what is rounded.
/// In memory: every column's scale, S with H's signs and size, m, the exact inputs' places and their weights over
/// the scales, and then the pieces of each panel.
template <int Bits, class Tiles>
struct QuantizedWeights : Tiles {
  using Block = typename Tiles::Block;
  using Tiles::kBlock;
  using Tiles::kPanel;
  using Tiles::kRows;

  static std::size_t bytes(int depth, int panels) {
    return pieces_at(depth, panels) + 4 * (Tiles::kInPlanes ? plane_bytes(depth, panels) : piece_run(depth, panels));
  }

  static void set_inputs(const float* means, const float* spreads, WeightView weight) {
    for (int i = 0, exact = 0; i < weight.depth; ++i) {
      if (spreads[i] == 0) exact_places(weight)[exact++] = i;
      const float sign = (random_bits(0, i) & 1) != 0 ? -1 : 1;  // Or a constant row would become one outlier.
      factors(weight)[i] = sign * spreads[i] / std::sqrt(static_cast<float>(span_at(i, padded(weight.depth))));
      mean(weight)[i] = means[i];
    }
  }

  static void pack_column(const float* values, WeightView weight, int column, float* scratch) {
    const int depth = padded(weight.depth);
    rotate_spans(weight.depth, scratch, [&](int i, auto lanes) {
      const Floats divisor = lanes.get(factors(weight) + i, splat(1)) * splat(static_cast<float>(span_at(i, depth)));
      return hn::IfThenZeroElse(divisor == zeros(), (lanes.get(values + i) - lanes.get(mean(weight) + i)) / divisor);
    });
    const auto exact = [&](int i) { return values[exact_place(weight, i)] - mean(weight)[exact_place(weight, i)]; };
    float scale = quantize(scratch, weight, column);
    for (int i = 0; i < exact_count(weight); ++i) scale += 1e-12F * std::abs(exact(i));  // Never zero beside these.
    for (int i = 0; i < exact_count(weight); ++i) exact_weights(weight, i)[column] = scale == 0 ? 0 : exact(i) / scale;
    scales_of(weight)[column] = scale;
  }

  static void unpack_column(WeightView weight, int column, float scale, const float* residual, float* y) {
    const Floats step = splat(scales_of(weight)[column]);
    for (int first = 0; first < weight.depth; first += kSpan) {
      const int count = std::min(kSpan, weight.depth - first);
      alignas(64) float values[kSpan];
      for (int at = 0; at < count || at % kUnit != 0; at += kGroupSize) {
        decode(group_at(weight, column, first + at), values + at);
      }
      rotate_spans(padded(count), values, [&](int i, auto /*lanes*/) { return load(values + i) + splat(0.5F); });
      for_vectors(count, [&](int i, auto lanes) {
        const int at = first + i;
        const Floats value =
            hn::MulAdd(load(values + i) * step, lanes.get(factors(weight) + at), lanes.get(mean(weight) + at));
        lanes.put(hn::MulAdd(value, splat(scale), residual ? lanes.get(residual + at) : zeros()), y + at);
      });
    }
    for (int i = 0; i < exact_count(weight); ++i) {
      y[exact_place(weight, i)] += scale * scales_of(weight)[column] * exact_weights(weight, i)[column];
    }
  }

  /// Returns x m^T, which also carries a NaN to the result.
  static HWY_INLINE float encode(const float* x, WeightView weight, int block, Block& to) {
    const int first = block * kBlock;
    const int count = std::min(+kBlock, weight.depth - first);
    const float* factor = factors(weight) + first;
    const float* means = mean(weight) + first;
    for (int i = 0; block == 0 && i < exact_count(weight); ++i) to.exact[i] = x[exact_place(weight, i)];
    x += first;
    alignas(64) float values[kBlock];
    rotate_spans(count, values, [=](int i, auto lanes) { return lanes.get(x + i) * lanes.get(factor + i); });
    to.encode(values, padded(count), Code::kLongestRun);
    return total(
        count, [=](Floats sum, int i, auto lanes) { return hn::MulAdd(lanes.get(x + i), lanes.get(means + i), sum); });
  }

  static double exercise(int repeats) {
    [[maybe_unused]] const typename Tiles::Session session;
    Block rows[kRows] = {};
    alignas(64) std::byte levels[kBlock * kPanel];
    alignas(64) float sums[kRows * kPanel];
    for (int i = 0; i < kBlock * kPanel; ++i) levels[i] = static_cast<std::byte>(random_bits(0, i));
    for (Block& row : rows) std::memcpy(row.values, levels, kBlock);
    for (int i = 0; i < repeats; ++i) {
      Pieces idle{levels, 0, 0};
      Tiles::template multiply<8>(kRows, rows, dense(levels), kBlockUnits, {sums, kPanel, false}, idle);
      asm volatile("" : : "r"(sums) : "memory");
    }
    return 2.0 * repeats * kRows * kPanel * kBlock;
  }

  /// Some panels of a weight, from `first` on.
  class Reader {
   public:
    Reader(WeightView weight, int first, int rows)
        : exact_(exact_count(weight) > 0 ? exact_weights(weight, 0) + first * kPanel : nullptr),
          exact_stride_(weight.panels * kPanel),
          pieces_(pieces_of(weight, first)),
          units_(padded(weight.depth) / kUnit),
          rows_(rows),
          pace_(ceil_div(kPiece, ceil_div(rows, kRows))) {}

    [[nodiscard]] const std::byte* at(int panel, int block) const {
      return pieces_.first + (std::ptrdiff_t{panel} * units_ + block * kBlockUnits) * pieces_.unit;
    }
    /// How far ahead to fetch. Unless one tile reads a block as it is, the whole of it must be there.
    [[nodiscard]] std::ptrdiff_t lead() const {
      const bool streams = Tiles::kInPlanes && rows_ <= (Bits == 8 ? kRows : Tiles::kDecodingRows);
      return streams ? 2 * kStreamLead : kBlockUnits * pieces_.unit;
    }

    /// All rows times one block of one panel. The row tiles share the work of fetching `next`.
    HWY_INLINE void multiply(const Block* rows, int panel, int block, Sums sums, const std::byte* next) const {
      const int units = std::min(kBlockUnits, units_ - block * kBlockUnits);
      Pieces pieces{at(panel, block), pieces_.piece, pieces_.unit};
      Pieces ahead{next, Tiles::kInPlanes ? pieces_.piece : units * kPiece, pace_};
      if (block == 0 && exact_ != nullptr) {
        start_exactly(rows, exact_ + panel * kPanel, sums);
        sums.accumulate = true;
      }
      alignas(64) std::byte levels[kBlock * kPanel];
      if constexpr (Bits < 8) {
        if constexpr (Tiles::kDecodingRows > 0) {
          if (rows_ <= Tiles::kDecodingRows) {
            return Tiles::template multiply<Bits>(rows_, rows, pieces, units, sums, ahead);
          }
        }
        pieces = expand(pieces, units, levels);
      }
      for (int row = 0; row < rows_; row += kRows, sums.data += kRows * sums.stride) {
        Tiles::template multiply<8>(std::min(+kRows, rows_ - row), rows + row, pieces, units, sums, ahead);
      }
    }

   private:
    HWY_INLINE void start_exactly(const Block* rows, const float* weights, Sums sums) const {
      for (int row = 0; row < rows_; ++row, sums.data += sums.stride) {
        for (int lane = 0; lane < kPanel; lane += kLanes) {
          Floats sum = zeros();
#pragma GCC unroll 4
          for (int i = 0; i < kExactInputs; ++i) {
            sum = hn::MulAdd(splat(rows[row].exact[i]), load(weights + i * exact_stride_ + lane), sum);
          }
          store(sum, sums.data + lane);
        }
      }
      for (int i = 0; i < kExactInputs; ++i) __builtin_prefetch(weights + i * exact_stride_ + kPanel);
    }

    const float* exact_;
    std::ptrdiff_t exact_stride_;
    Pieces pieces_;
    int units_;
    int rows_;
    int pace_;
  };

 private:
  using Code = Codes<Bits>;
  static constexpr int kBlockUnits = kBlock / kUnit;
  static constexpr int kStrip = kPanel / 2 * sizeof(Word);  // One word of each column of half a panel.
  static constexpr int kPiece = Bits * kStrip;

  static int padded(int depth) { return round_up(depth, kUnit); }
  static float* factors(WeightView weight) { return scales_of(weight) + scale_count(weight.panels, kPanel); }
  static float* mean(WeightView weight) { return factors(weight) + round_up(weight.depth, 16); }
  static int exact_count(WeightView weight) { return exact_inputs(weight.depth, weight.panels * kPanel); }
  static Word* exact_places(WeightView weight) {
    return reinterpret_cast<Word*>(mean(weight) + round_up(weight.depth, 16));
  }
  /// It may have come from a file.
  static Word exact_place(WeightView weight, int i) {
    return std::min<Word>(exact_places(weight)[i], weight.depth - 1);
  }
  static float* exact_weights(WeightView weight, int i) {
    return reinterpret_cast<float*>(exact_places(weight) + 16) + i * weight.panels * kPanel;
  }
  static std::size_t pieces_at(int depth, int panels) {
    const std::ptrdiff_t columns = scale_count(panels, kPanel);
    return sizeof(float) * (columns + 2 * round_up(depth, 16) + 16 + exact_inputs(depth, panels * kPanel) * columns);
  }
  static std::ptrdiff_t piece_run(int depth, int panels) {
    return std::ptrdiff_t{panels} * (padded(depth) / kUnit) * kPiece;
  }
  static std::ptrdiff_t plane_bytes(int depth, int panels) { return plane_size(piece_run(depth, panels)); }

  static Pieces pieces_of(WeightView weight, int panel) {
    const std::ptrdiff_t unit = Tiles::kInPlanes ? kPiece : 4 * kPiece;
    return {weight.memory + pieces_at(weight.depth, weight.panels) + panel * (padded(weight.depth) / kUnit * unit),
            Tiles::kInPlanes ? plane_bytes(weight.depth, weight.panels) : kPiece, unit};
  }

  /// The first word of the group that starts at `at` of a column. The others are a strip apart.
  static HWY_INLINE std::byte* group_at(WeightView weight, int column, int at) {
    const Pieces pieces = pieces_of(weight, column / kPanel);
    const int piece = column % kPanel / (kPanel / 2) * 2 + at / kGroupSize % 2;
    return const_cast<std::byte*>(pieces.first) + at / kUnit * pieces.unit + piece * pieces.piece +
           column % (kPanel / 2) * sizeof(Word);
  }

  static HWY_INLINE void decode(const std::byte* group, float* levels) {
    alignas(64) std::int32_t words[kGroupSteps];
    const auto word = [&](int i) {
      return hn::BitCast(kBytes, Float32::broadcast(reinterpret_cast<const Word*>(group + i * kStrip)));
    };
#pragma GCC unroll 8
    for (int step = 0; step < kGroupSteps; ++step) {
      words[step] = hn::GetLane(hn::BitCast(kInts, Code::levels(step, word) ^ hn::Set(kBytes, stored_level(0))));
    }
    for (int i = 0; i < kGroupSize; i += kLanes) {
      const auto bytes = hn::LoadU(hn::Rebind<std::int8_t, FloatTag>(), reinterpret_cast<std::int8_t*>(words) + i);
      store(hn::ConvertTo(kFloats, hn::PromoteTo(kInts, bytes)), levels + i);
    }
  }

  /// Stores a rotated column, and returns its scale.
  static float quantize(float* values, WeightView weight, int column) {
    const int depth = padded(weight.depth);
    const float deviation = std::sqrt(sum_of_squares(values, depth) / static_cast<float>(depth));
    const float peak = peak_of(values, depth);
    if (!(peak > 1e-30F) || !std::isfinite(deviation)) {
      std::memset(values, 0, sizeof(float) * depth);
      round_column(values, 1, weight, column);
      return deviation * 0;  // NaN reaches the result.
    }
    float step = std::clamp(Code::kReach * deviation, peak * Code::kReach / 4.5F, peak) / Code::kTop;
    Fit fit = round_column(values, step, weight, column);
    while (fit.excess > 1) fit = round_column(values, step *= std::max(fit.excess, 1.02F), weight, column);
    return fit.scale;
  }

  struct Fit {
    float scale;   // The step that brings the chosen levels closest to the values.
    float excess;  // The longest run over the longest that is allowed.
  };

  static Fit round_column(const float* values, float step, WeightView weight, int column) {
    Floats products = zeros();
    Floats squares = zeros();
    Floats longest = zeros();
    for (int at = 0; at < padded(weight.depth); at += kGroupSize) {
      alignas(64) std::int32_t halves[kGroupSize];
      for (int i = 0; i < kGroupSize; i += kLanes) {
        const Floats lifted = hn::MulAdd(load(values + at + i), splat(2 / step), splat(256));
        const Integers whole = hn::ConvertTo(kInts, hn::Clamp(lifted, zeros(), splat(511)));
        hn::StoreU(whole - hn::Set(kInts, 256), kInts, halves + i);
      }
      std::int8_t bytes[kGroupSize];
      Code::pack(halves, bytes);
      std::byte* group = group_at(weight, column, at);
      for (int i = 0; i < Bits; ++i) std::memcpy(group + i * kStrip, bytes + i * sizeof(Word), sizeof(Word));

      alignas(64) float levels[kGroupSize];
      decode(group, levels);
      Floats length = zeros();
      for (int i = 0; i < kGroupSize; i += kLanes) {
        const Floats value = load(levels + i) + splat(0.5F);
        products = hn::MulAdd(value, load(values + at + i), products);
        squares = hn::MulAdd(value, value, squares);
        length = hn::MulAdd(load(levels + i), load(levels + i), length);
      }
      if constexpr (kShortSums) longest = hn::Max(longest, by_lane(length));
    }
    return {sum_of(products) / sum_of(squares), std::sqrt(max_of(longest)) / Code::kLongestRun};
  }

  /// Decodes a block once for all the row tiles.
  static HWY_NOINLINE Pieces expand(const Pieces& codes, int units, std::byte* levels) {
    auto* to = reinterpret_cast<std::int8_t*>(levels);
    for (int piece = 0; piece < 4 * units; ++piece, to += kGroupSteps * kStrip) {
      const std::byte* from = codes.first + piece / 4 * codes.unit + piece % 4 * codes.piece;
      for (int lane = 0; lane < kStrip; lane += sizeof(Bytes)) {
        Bytes words[Bits];
#pragma GCC unroll 8
        for (int i = 0; i < Bits; ++i) words[i] = load_bytes(from + i * kStrip + lane);
#pragma GCC unroll 8
        for (int step = 0; step < kGroupSteps; ++step) {
          hn::StoreU(Code::levels(step, [&](int i) { return words[i]; }), kBytes, to + step * kStrip + lane);
        }
      }
    }
    return dense(levels);
  }
  static Pieces dense(const std::byte* levels) { return {levels, kGroupSteps * kStrip, 4 * kGroupSteps * kStrip}; }
};

}  // namespace
}  // namespace simak::cpu
