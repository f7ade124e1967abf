#pragma once

// How quantised weights are stored. Every width decodes to one byte a weight, its level: level s stands for s + 1/2
// steps, so that flipping its bits negates it. A group is 32 weights of one column, as 8 steps of four. It takes as
// many words as a weight has bits, and the words of neighbouring columns make a vector.

#include <array>
#include <cstring>

#include "backend/cpu/isa/formats.h"

namespace simak::cpu {
namespace {

constexpr int kGroupSteps = 8;
constexpr int kGroupSize = 4 * kGroupSteps;

constexpr hn::Repartition<std::int8_t, FloatTag> kBytes;
using Bytes = hn::Vec<decltype(kBytes)>;

/// x86 vectors multiply an unsigned byte by a signed one, so there a level is stored plus 128.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(SIMAK_TILE_INSTRUCTIONS)
constexpr int kLevelOffset = 128;
#else
constexpr int kLevelOffset = 0;
#endif

constexpr std::int8_t stored_level(int level) { return static_cast<std::int8_t>(level + kLevelOffset); }

/// Shifts pairs of bytes, left if `bits` is positive.
HWY_INLINE Bytes shifted(Bytes v, int bits) {
  const auto pairs = hn::BitCast(hn::Repartition<std::uint16_t, FloatTag>(), v);
  return hn::BitCast(kBytes, bits >= 0 ? hn::ShiftLeftSame(pairs, bits) : hn::ShiftRightSame(pairs, -bits));
}

HWY_INLINE Bytes masked(Bytes v, int mask) { return v & hn::Set(kBytes, static_cast<std::int8_t>(mask)); }

// Each width has:
//   kTop          its largest value, in steps
//   kReach        where that should lie for Gaussian weights, in deviations
//   kLongestRun   of its levels in a 16-bit sum (see byte_products.h). The shorter, the finer the other operand
//   pack          a group's bytes, from floor(2 * value / step) for each weight, within [-256, 255]
//   levels        a step's levels, where `word(i)` loads word i of the groups
template <int Bits>
struct Codes;

template <>
struct Codes<8> {
  static constexpr float kTop = 127.5F;
  static constexpr float kReach = 4;
  static constexpr int kLongestRun = 210;

  static HWY_INLINE void pack(const std::int32_t* halves, std::int8_t* bytes) {
    for (int i = 0; i < kGroupSize; ++i) bytes[i] = stored_level(halves[i] >> 1);
  }
  template <class Load>
  static HWY_INLINE Bytes levels(int step, Load word) {
    return word(step);
  }
};

/// Evenly spaced. The last two steps lie in the lowest two bits of the other six, which are used without masking:
/// their upper bits are chosen to suit.
template <>
struct Codes<6> {
  static constexpr float kTop = 126;
  static constexpr float kReach = 3.3F;
  static constexpr int kLongestRun = 235;

  static HWY_INLINE void pack(const std::int32_t* halves, std::int8_t* bytes) {
    const auto nearest = [&](int i, int low) {
      return stored_level(4 * std::clamp((halves[i] + 3 - 2 * low) >> 3, -32, 31) + low);
    };
    for (int i = 0; i < 24; ++i) {
      bytes[i] = nearest(i, (nearest(24 + i / 12 * 4 + i % 4, 0) >> (6 - i % 12 / 4 * 2)) & 3);
    }
  }
  template <class Load>
  static HWY_INLINE Bytes levels(int step, Load word) {
    if (step < 6) return word(step);
    const auto part = [&](int i) { return shifted(masked(word(3 * (step - 6) + i), 3), 6 - 2 * i); };
    return hn::Or3(part(0), part(1), part(2));
  }
};

/// Levels that lie closer where Gaussian weights are common (Max, "Quantizing for minimum distortion", 1960). A
/// nibble picks one of 16, and a fifth bit flips its sign.
template <int Bits>
  requires(Bits == 4 || Bits == 5)
struct Codes<Bits> {
  static constexpr auto kLevels = Bits == 4
                                      ? std::array{2, 7, 12, 18, 24, 31, 40, 53, -3, -8, -13, -19, -25, -32, -41, -54}
                                      : std::array{1, 4, 7, 10, 13, 16, 20, 23, 27, 31, 35, 40, 46, 52, 61, 74};
  static constexpr float kTop = Bits == 4 ? 53.5F : 74.5F;
  static constexpr float kReach = Bits == 4 ? 2.73F : 3.26F;
  static constexpr int kLongestRun = 163;

  static HWY_INLINE void pack(const std::int32_t* halves, std::int8_t* bytes) {
    Word words[5] = {};
#pragma GCC unroll 8
    for (int step = 0; step < kGroupSteps; ++step, halves += 4) {
      const Word* nearest = kNearest.data() + 256;
      const Word codes =
          nearest[halves[0]] | nearest[halves[1]] << 8 | nearest[halves[2]] << 16 | nearest[halves[3]] << 24;
      words[step / 2] |= (codes & 0x0F0F0F0F) << (step % 2 * 4);
      words[4] |= (codes & 0x10101010) << 3 >> step;
    }
    std::memcpy(bytes, words, Bits * sizeof(Word));
  }
  template <class Load>
  static HWY_INLINE Bytes levels(int step, Load word) {
    const Bytes nibbles = masked(step % 2 == 0 ? word(step / 2) : shifted(word(step / 2), -4), 15);
    const Bytes level = hn::TableLookupBytes(hn::LoadDup128(kBytes, kStored.data()), nibbles);
    if constexpr (Bits == 5) return level ^ hn::BroadcastSignBit(shifted(word(4), step));
    return level;
  }

 private:
  alignas(16) static constexpr auto kStored = [] {
    std::array<std::int8_t, 16> stored{};
    for (int code = 0; code < 16; ++code) stored[code] = stored_level(kLevels[code]);
    return stored;
  }();
  static constexpr auto kNearest = [] {
    std::array<Word, 512> nearest{};
    for (int half = -256; half < 256; ++half) {
      const auto distance = [&](Word code) {  // In quarters of a step.
        const int gap = 2 * half + 1 - (4 * (code < 16 ? kLevels[code] : ~kLevels[code - 16]) + 2);
        return gap * gap;
      };
      Word& best = nearest[half + 256];
      for (Word code = 1; code < (1 << Bits); ++code) best = distance(code) < distance(best) ? code : best;
    }
    return nearest;
  }();
};

}  // namespace
}  // namespace simak::cpu
