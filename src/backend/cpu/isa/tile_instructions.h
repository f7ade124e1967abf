#pragma once

// The AMX instructions. They are assembly because the intrinsics of g++ do not say that they read memory, so the
// compiler may drop the stores before them.

#include <cstddef>

namespace simak::cpu {
namespace {

template <class Config>
inline void tile_configure(const Config& config) {
  asm volatile("ldtilecfg %0" : : "m"(config));
}

inline void tile_release() { asm volatile("tilerelease"); }

template <int Tile>
inline void tile_zero() {
  asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
}

template <int Tile>
inline void tile_load(const void* from, std::ptrdiff_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
}

template <int Tile>
inline void tile_store(void* to, std::ptrdiff_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(Tile) : "memory");
}

/// Sums += Rows * Columns, over pairs of bfloat16.
template <int Sums, int Rows, int Columns>
inline void tile_dot_bf16() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Rows), "i"(Columns));
}

/// The same over fours of signed bytes, into 32-bit integers.
template <int Sums, int Rows, int Columns>
inline void tile_dot_bytes() {
  asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Rows), "i"(Columns));
}

}  // namespace
}  // namespace simak::cpu
