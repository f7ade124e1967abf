#pragma once

// Everything in this folder is part of kernels.cpp, which is built once for each instruction set. It all has internal
// linkage, so that the linker cannot hand one processor another's code.

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "ops/descriptors.h"

namespace simak::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
constexpr FloatTag kFloats;
constexpr hn::RebindToSigned<FloatTag> kInts;
using Integers = hn::Vec<decltype(kInts)>;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));
constexpr float kLog2E = 1.44269504F;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats zeros() { return hn::Zero(kFloats); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float sum_of(Floats value) { return hn::ReduceSum(kFloats, value); }
HWY_INLINE float max_of(Floats value) { return hn::ReduceMax(kFloats, value); }

/// Adding 1.5 * 2^23 rounds a product and leaves it in the low bits, with none of a conversion's range checks.
HWY_INLINE Integers nearest(Floats x, Floats factor) {
  const Floats shifter = splat(0x1.8p23F);
  return hn::BitCast(kInts, hn::MulAdd(x, factor, shifter)) - hn::BitCast(kInts, shifter);
}

struct AllLanes {
  static HWY_INLINE Floats get(const float* from, Floats /*absent*/ = zeros()) { return load(from); }
  static HWY_INLINE void put(Floats value, float* to) { store(value, to); }
};

struct FirstLanes {
  std::size_t count;
  HWY_INLINE Floats get(const float* from, Floats absent = zeros()) const {
    return hn::LoadNOr(absent, kFloats, from, count);
  }
  HWY_INLINE void put(Floats value, float* to) const { hn::StoreN(value, kFloats, to, count); }
};

/// Calls `body(index, lanes)` for each vector of [0, count). The tail is masked, so it rounds as the rest does.
template <class Body>
HWY_INLINE HWY_FLATTEN void for_vectors(int count, Body body) {
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, AllLanes{});
  if (i < count) body(i, FirstLanes{static_cast<std::size_t>(count - i)});
}

/// Folds [0, count) with `step(total, index, lanes)` in four independent chains, which `join` then combines.
template <class Step, class Join>
HWY_INLINE Floats fold(int count, Floats start, Step step, Join join) {
  Floats a = start;
  Floats b = start;
  Floats c = start;
  Floats d = start;
  int i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    a = step(a, i, AllLanes{});
    b = step(b, i + kLanes, AllLanes{});
    c = step(c, i + 2 * kLanes, AllLanes{});
    d = step(d, i + 3 * kLanes, AllLanes{});
  }
  for_vectors(count - i, [&](int j, auto lanes) { a = step(a, i + j, lanes); });
  return join(join(a, b), join(c, d));
}

template <class Step>
HWY_INLINE float total(int count, Step step) {
  return sum_of(fold(count, zeros(), step, [](Floats a, Floats b) { return a + b; }));
}

HWY_INLINE float sum_of_squares(const float* x, int count, float center = 0) {
  return total(count, [&](Floats sum, int i, auto lanes) {
    const Floats value = lanes.get(x + i, splat(center)) - splat(center);
    return hn::MulAdd(value, value, sum);
  });
}

/// The largest size among some values, or NaN if one is not finite.
HWY_INLINE float peak_of(const float* x, int count) {
  Floats peak = zeros();
  Floats poison = zeros();
  for_vectors(count, [&](int i, auto lanes) {
    peak = hn::Max(peak, hn::Abs(lanes.get(x + i)));
    poison = hn::MulAdd(lanes.get(x + i), zeros(), poison);
  });
  return max_of(peak) + sum_of(poison);
}

template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float constant, Rest... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

/// 2^x for |x| <= 125, to 2e-7 of its value, or if kRough to 1e-4. The coefficients are minimax fits on [-1/2, 1/2].
template <bool kRough = false>
HWY_INLINE Floats exp2_in_range(Floats x) {
  const Floats shifter = splat(0x1.8p23F);  // Adding it leaves round(x) in the low bits.
  const Floats shifted = x + shifter;
  const Floats rest = x - (shifted - shifter);
  const Floats fraction =
      kRough ? polynomial(rest, 1.0F, 0.693282928F, 0.242210960F, 0.0550089291F)
             : polynomial(rest, 1.0F, 0.693146978F, 0.24022242F, 0.0555073376F, 0.00967151798F, 0.00132647423F);
  return hn::BitCast(kFloats, hn::BitCast(kInts, fraction) + hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
}

/// 2^x for x <= 0. What is too small to matter in a sum with 1 becomes zero, which keeps slow denormals away.
template <bool kRough = false>
HWY_INLINE Floats softmax_weight(Floats x) {
  return hn::IfThenZeroElse(x < splat(-40), exp2_in_range<kRough>(x));
}

/// numerator / (1 + 2^exponent)
HWY_INLINE Floats logistic(Floats numerator, Floats exponent) {
  return numerator / (splat(1) + exp2_in_range(hn::Min(splat(80), hn::Max(splat(-80), exponent))));
}

HWY_INLINE Floats tanh_of(Floats x) {
  return hn::IfThenElse(hn::IsNaN(x), x, splat(1) - logistic(splat(2), x * splat(2 * kLog2E)));
}

HWY_INLINE Floats sigmoid_of(Floats x) {
  return hn::IfThenElse(hn::IsNaN(x), x, logistic(splat(1), x * splat(-kLog2E)));
}

template <Act kAct>
HWY_INLINE Floats activate(Floats x, [[maybe_unused]] float cap) {
  if constexpr (kAct == Act::relu) {
    return (x + hn::Abs(x)) * splat(0.5F);  // Unlike Max, this keeps a NaN on every processor.
  } else if constexpr (kAct == Act::gelu_erf) {
    // x Phi(x) = relu(x) - |x| Phi(-|x|). The polynomial is a minimax fit to log2 Phi(-a), good to 1e-7 in the result.
    const Floats a = hn::Min(hn::Abs(x), splat(5.6F));
    const Floats tail = exp2_in_range(polynomial(a, -1.0F, -1.15113382F, -0.458970907F, -0.0531563725F, 0.00792256927F,
                                                 -0.000722970034F, 2.79930321e-05F));
    return hn::NegMulAdd(a, tail, activate<Act::relu>(x, 0));
  } else if constexpr (kAct == Act::gelu_tanh) {
    constexpr float kSlope = -2 * 0.797884561F * kLog2E;  // (1 + tanh u) / 2 = 1 / (1 + exp(-2u))
    return logistic(x, x * hn::MulAdd(x * x, splat(0.044715F * kSlope), splat(kSlope)));
  } else if constexpr (kAct == Act::silu) {
    return logistic(x, x * splat(-kLog2E));
  } else if constexpr (kAct == Act::tanh) {
    return tanh_of(x);
  } else if constexpr (kAct == Act::sigmoid) {
    return sigmoid_of(x);
  } else if constexpr (kAct == Act::softcap) {
    return tanh_of(x * splat(1 / cap)) * splat(cap);
  } else {
    return x;
  }
}

}  // namespace
}  // namespace simak::cpu
