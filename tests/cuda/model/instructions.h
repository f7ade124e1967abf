#pragma once

// Stands in for backend/cuda/kernels/instructions.h.

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "cuda/model/model.h"

#define SIMAK_DEVICE inline
#define SIMAK_KERNEL(threads) void
#define SIMAK_UNROLL
#define SIMAK_KEEP_LOOP

namespace simak::cuda {
namespace model {

struct Place {
  int thread, threads, row, rows, column, columns;
  std::byte* shared;
};

/// Of the thread that is running.
inline Place place;

std::uint64_t exchange_bits(std::uint64_t bits, int mask);
void finish_copy_groups(int left);
void start_product(float (*sums)[4], const std::uint32_t (&a)[4], std::uint32_t b, bool adds, bool rows_are_summed);
void finish_products();

template <class Args>
Args args_of(void (*kernel)(Args));

}  // namespace model

template <auto kKernel>
const void* entry_of() {
  using Args = decltype(model::args_of(kKernel));
  static model::Entry entry{[](const void* args) { kKernel(*static_cast<const Args*>(args)); }, sizeof(Args)};
  return &entry;
}

inline int thread_index() { return model::place.thread; }
inline int block_threads() { return model::place.threads; }
inline int grid_row() { return model::place.row; }
inline int grid_rows() { return model::place.rows; }
inline int grid_column() { return model::place.column; }
inline int grid_columns() { return model::place.columns; }
inline std::byte* shared_memory() { return model::place.shared; }

inline constexpr bool kIsHopper = true;

inline void let_next_begin() {}
void take_turn();
inline void prefetch(const void* /*at*/) {}
template <class Item>
Item* in_memory(Item* items) {
  return items;
}

void sync_block();
void sync_warp();
inline int increment(int* counter) { return (*counter)++; }

template <class Value>
Value exchange(Value value, int mask) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(value));
  bits = model::exchange_bits(bits, mask);
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

bool in_any_lane(bool holds);
int same_in_warp(int value);

inline std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
inline float float_of(std::uint32_t bits) { return std::bit_cast<float>(bits); }
inline float quick_divide(float a, float b) { return std::abs(b) > 0x1p126F ? 0 : a / b; }
inline float quick_exp2(float x) { return x < -126 ? 0 : std::exp2(x); }

inline std::uint32_t pack_pair(float low, float high) {
  const auto nearest_even = [](float value) {
    return std::isnan(value) ? 0x7FFF : (bits_of(value) + 0x7FFF + (bits_of(value) >> 16 & 1)) >> 16;
  };
  return nearest_even(low) | nearest_even(high) << 16;
}

void start_copy(void* to, const void* from, bool is_read);
void finish_copies();
void end_copy_group();
template <int kLeft>
void finish_copy_groups() {
  model::finish_copy_groups(kLeft);
}
void load_matrices(std::uint32_t (&to)[4], const void* row);
void load_transposed(std::uint32_t (&to)[4], const void* row);
void multiply(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1);

class Barrier {
 public:
  void expect(int threads);
  void arrive();
  void await(unsigned round) const;

 private:
  std::int16_t expected_, missing_;
  unsigned round_;
};

template <int kLeft>
void give_up_registers() {}
template <int kTotal>
void claim_registers() {}
inline void show_to_tensor_cores() {}

using TileAddress = std::uint32_t;
inline TileAddress address_of(const void* tile) { return (static_cast<const std::byte*>(tile) - shared_memory()) / 16; }
inline void settle(std::uint32_t (& /*pairs*/)[4]) {}
inline void begin_products() {}

template <bool kRowsAreSummed>
void start_product(float (*sums)[4], const std::uint32_t (&a)[4], TileAddress b, bool adds) {
  model::start_product(sums, a, b, adds, kRowsAreSummed);
}

template <int kCount>
void finish_products(float (& /*sums*/)[kCount][4]) {
  model::finish_products();
}

}  // namespace simak::cuda
