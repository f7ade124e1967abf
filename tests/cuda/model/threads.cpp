// The threads of a block are fibers. Each runs as far ahead as the barriers allow, in an order that turns round from
// one block to the next, and memory that nothing has written holds NaNs. So a missing barrier tends to spoil a result.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "cuda/model/instructions.h"

namespace simak::cuda {
namespace model {
namespace {

constexpr int kLanes = 32;
constexpr std::size_t kStackBytes = 64 << 10;
constexpr std::size_t kSharedBytes = 228 << 10;
constexpr std::size_t kSharedMargin = 256;

enum class Stop { end, block_barrier, warp_barrier, wait, shuffle, load, product };

struct Copy {
  void* to;
  const void* from;
  int group;
};

/// A lane's part of a `wgmma` that has started.
struct Product {
  float (*sums)[4];
  float a[2][16];
  std::uint32_t b;
  bool adds, rows_are_summed;
};

struct Fiber {
  jmp_buf context;
  std::unique_ptr<char[]> stack;
  Stop stop = Stop::end;
  bool has_taken_turn = false;
  int groups = 0;
  std::vector<Copy> copies;
  std::vector<Product> products;
};

/// What lanes give to an instruction of the whole warp.
struct Meeting {
  std::uint64_t bits[kLanes];
  std::uint16_t rows[kLanes][8];
  float a[16][16];
  float b[16][8];
};

Fiber fibers[1024];
jmp_buf scheduler;
// Two in turn, since the first lane fills the next one before the last lane has read this one.
Meeting meetings[2];
int turn = 0;
alignas(1024) std::byte shared[kSharedBytes + kSharedMargin];
std::size_t shared_size = 0;
const Entry* running = nullptr;
const void* running_args = nullptr;
bool is_reversed = false;
int idle_rounds = 0;

int lane() { return place.thread % kLanes; }

// NOLINTBEGIN(cert-err52-cpp): swapcontext makes a system call each time.
[[gnu::noinline]] void stop_at(Stop stop) {
  fibers[place.thread].stop = stop;
  if (_setjmp(fibers[place.thread].context) == 0) _longjmp(scheduler, 1);
}

void fiber_main() {
  while (true) {
    running->call(running_args);
    require(fibers[place.thread].copies.empty(), "a thread waits for its copies before it ends");
    require(std::exchange(fibers[place.thread].has_taken_turn, false), "every thread waits for the earlier kernels");
    stop_at(Stop::end);
  }
}

void start_fiber(Fiber& fiber) {
  fiber.stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  ucontext_t start{};
  getcontext(&start);
  start.uc_stack = {.ss_sp = fiber.stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

[[gnu::noinline]] void resume(int thread) {
  place.thread = thread;
  if (_setjmp(scheduler) != 0) return;
  if (!fibers[place.thread].stack) start_fiber(fibers[place.thread]);
  _longjmp(fibers[place.thread].context, 1);
}
// NOLINTEND(cert-err52-cpp)

int in_order(int index, int count) { return is_reversed ? count - 1 - index : index; }

/// Until it ends or waits for other warps.
Stop run_warp(int warp) {
  const Fiber* first = &fibers[warp * kLanes];
  do {
    turn ^= 1;
    for (int i = 0; i < kLanes; ++i) resume(warp * kLanes + in_order(i, kLanes));
    require(std::all_of(first, first + kLanes, [&](const Fiber& fiber) { return fiber.stop == first->stop; }),
            "all lanes of a warp reach the same instruction");
  } while (first->stop != Stop::end && first->stop != Stop::block_barrier && first->stop != Stop::wait);
  return first->stop;
}

void run_block() {
  std::fill_n(shared, shared_size + kSharedMargin, std::byte{0xFF});
  is_reversed = !is_reversed;
  const int warps = place.threads / kLanes;
  for (int ended = 0; ended == 0;) {
    std::vector<Stop> stops(warps, Stop::wait);
    for (idle_rounds = 0; std::ranges::contains(stops, Stop::wait); ++idle_rounds) {
      require(idle_rounds < 4, "no warp waits for ever");
      for (int i = 0; i < warps; ++i) {
        if (stops[i] == Stop::wait) stops[i] = run_warp(in_order(i, warps));
      }
    }
    ended = static_cast<int>(std::ranges::count(stops, Stop::end));
    require(ended == 0 || ended == warps, "all warps of a block reach each barrier");
  }
  require(std::count(shared + shared_size, shared + shared_size + kSharedMargin, std::byte{0xFF}) == kSharedMargin,
          "a block writes only its own shared memory");
}

/// Gives what all lanes have put in with `give`.
template <class Give>
const Meeting& meet(Stop stop, Give give) {
  Meeting& meeting = meetings[turn];
  give(meeting);
  stop_at(stop);
  return meeting;
}

void require_shared_chunk(const void* at) {
  const std::ptrdiff_t offset = static_cast<const std::byte*>(at) - shared;
  require(offset >= 0 && offset % 16 == 0 && offset + 16 <= static_cast<std::ptrdiff_t>(shared_size),
          "16 aligned bytes of shared memory");
}

const Meeting& meet_with_rows(const void* row) {
  require_shared_chunk(row);
  return meet(Stop::load, [&](Meeting& meeting) { std::memcpy(meeting.rows[lane()], row, 16); });
}

float half_of(std::uint32_t pair, int half) { return float_of(pair >> (16 * half) << 16); }

// The fragments of mma.m16n8k16, by the PTX ISA's formulas for the row and column of each element i.
const Meeting& meet_with_operands(const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  const int group = lane() / 4;
  const int member = lane() % 4;
  return meet(Stop::product, [&](Meeting& meeting) {
    for (int i = 0; i < 8; ++i) {
      meeting.a[group + (i & 2) * 4][2 * member + (i & 1) + (i & 4) * 2] = half_of(a[i / 2], i & 1);
    }
    for (int i = 0; i < 4; ++i) meeting.b[2 * member + (i & 1) + (i & 2) * 4][group] = half_of(i < 2 ? b0 : b1, i & 1);
  });
}

/// The 128-byte swizzle: bits 7 to 9 of an address flip bits 4 to 6.
float swizzled_value(std::uint32_t start, int row, int column) {
  const std::size_t at = 16 * start + 128 * row + 2 * column;
  require(at < shared_size, "wgmma reads the block's shared memory");
  std::uint16_t value = 0;
  std::memcpy(&value, shared + (at ^ (at >> 3 & 0x70)), sizeof(value));
  return half_of(value, 0);
}

}  // namespace

void run_grid(const Entry& entry, const void* args, int rows, int columns, int threads, std::size_t shared_bytes) {
  require(threads % kLanes == 0 && shared_bytes <= kSharedBytes, "a block is whole warps, and its memory fits");
  running = &entry;
  running_args = args;
  shared_size = shared_bytes;
  for (int block = 0; block < rows * columns; ++block) {
    place = {0, threads, block % rows, rows, block / rows, columns, shared};
    run_block();
  }
}

std::uint64_t exchange_bits(std::uint64_t bits, int mask) {
  const Meeting& all = meet(Stop::shuffle, [&](Meeting& meeting) { meeting.bits[lane()] = bits; });
  return all.bits[lane() ^ mask];
}

void finish_copy_groups(int left) {
  Fiber& fiber = fibers[place.thread];
  std::erase_if(fiber.copies, [&](const Copy& copy) {
    if (copy.group >= fiber.groups - left) return false;
    copy.from != nullptr ? std::memcpy(copy.to, copy.from, 16) : std::memset(copy.to, 0, 16);
    return true;
  });
}

void start_product(float (*sums)[4], const std::uint32_t (&a)[4], std::uint32_t b, bool adds, bool rows_are_summed) {
  const Meeting& all = meet_with_operands(a, 0, 0);
  Product& product = fibers[place.thread].products.emplace_back(Product{sums, {}, b, adds, rows_are_summed});
  for (int half = 0; half < 2; ++half) std::ranges::copy(all.a[lane() / 4 + 8 * half], product.a[half]);
}

// As late as they may be.
void finish_products() {
  for (const Product& p : std::exchange(fibers[place.thread].products, {})) {
    for (int i = 0; i < 32; ++i) {
      const int column = i / 4 * 8 + lane() % 4 * 2 + i % 2;
      float sum = 0;
      for (int k = 0; k < 16; ++k) {
        sum +=
            p.a[i / 2 % 2][k] * (p.rows_are_summed ? swizzled_value(p.b, k, column) : swizzled_value(p.b, column, k));
      }
      p.sums[i / 4][i % 4] = p.adds ? p.sums[i / 4][i % 4] + sum : sum;
    }
  }
}

}  // namespace model

using model::lane;
using model::Meeting;

void take_turn() { model::fibers[thread_index()].has_taken_turn = true; }

bool in_any_lane(bool holds) {
  const Meeting& all =
      model::meet(model::Stop::shuffle, [&](Meeting& meeting) { meeting.bits[lane()] = holds ? 1 : 0; });
  return std::ranges::contains(all.bits, 1);
}

int same_in_warp(int value) {
  model::require(exchange(value, lane()) == value, "all lanes have this value");
  return value;
}

void Barrier::expect(int threads) {
  expected_ = missing_ = static_cast<std::int16_t>(threads);
  round_ = 0;
}

void Barrier::arrive() {
  model::idle_rounds = 0;
  if (--missing_ > 0) return;
  missing_ = expected_;
  ++round_;
}

void Barrier::await(unsigned round) const {
  do {
    model::stop_at(model::Stop::wait);
  } while (round_ == round);
  model::require(round_ == round + 1, "a thread waits for the current round or the one before");
}

void sync_block() { model::stop_at(model::Stop::block_barrier); }
void sync_warp() { model::stop_at(model::Stop::warp_barrier); }

// The bytes may change at once, and need not be right before the wait.
void start_copy(void* to, const void* from, bool is_read) {
  model::require_shared_chunk(to);
  model::require(reinterpret_cast<std::uintptr_t>(from) % 16 == 0 && model::is_on_device(from, 16),
                 "cp.async reads 16 aligned bytes of global memory");
  std::memset(to, 0xFF, 16);
  model::Fiber& fiber = model::fibers[thread_index()];
  fiber.copies.push_back({to, is_read ? from : nullptr, fiber.groups});
}

void end_copy_group() { ++model::fibers[thread_index()].groups; }

void finish_copies() {
  end_copy_group();
  model::finish_copy_groups(0);
}

// Four lanes in a row get one row of each matrix, two values each.
void load_matrices(std::uint32_t (&to)[4], const void* row) {
  const Meeting& all = model::meet_with_rows(row);
  for (int m = 0; m < 4; ++m) std::memcpy(&to[m], &all.rows[8 * m + lane() / 4][lane() % 4 * 2], 4);
}

void load_transposed(std::uint32_t (&to)[4], const void* row) {
  const Meeting& all = model::meet_with_rows(row);
  for (int m = 0; m < 4; ++m) {
    const int first = 8 * m + lane() % 4 * 2;
    to[m] = all.rows[first][lane() / 4] | std::uint32_t{all.rows[first + 1][lane() / 4]} << 16;
  }
}

void multiply(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  const int group = lane() / 4;
  const int member = lane() % 4;
  const Meeting& all = model::meet_with_operands(a, b0, b1);
  for (int i = 0; i < 4; ++i) {
    float sum = 0;
    for (int k = 0; k < 16; ++k) sum += all.a[group + (i & 2) * 4][k] * all.b[k][2 * member + (i & 1)];
    sums[i] += sum;
  }
}

}  // namespace simak::cuda
