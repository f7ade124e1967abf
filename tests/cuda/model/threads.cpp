// The threads of a block are fibers. Each runs as far ahead as the barriers allow, in an order that turns round from
// one block to the next, and memory that nothing has written holds NaNs. So a missing barrier tends to spoil a result.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "cuda/model/instructions.h"

namespace simak::cuda {
namespace model {
namespace {

constexpr int kLanes = 32;
constexpr std::size_t kStackBytes = 64 << 10;
constexpr std::size_t kSharedBytes = 228 << 10;
constexpr std::size_t kSharedMargin = 256;

enum class Stop { end, block_barrier, warp_barrier, shuffle, load, product };

struct Copy {
  void* to;
  const void* from;
};

struct Fiber {
  jmp_buf context;
  std::unique_ptr<char[]> stack;
  Stop stop = Stop::end;
  std::vector<Copy> copies;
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
alignas(128) std::byte shared[kSharedBytes + kSharedMargin];
std::size_t shared_size = 0;
const Entry* running = nullptr;
const void* running_args = nullptr;
bool is_reversed = false;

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

/// Until it ends or waits for the block.
Stop run_warp(int warp) {
  const Fiber* first = &fibers[warp * kLanes];
  do {
    turn ^= 1;
    for (int i = 0; i < kLanes; ++i) resume(warp * kLanes + in_order(i, kLanes));
    require(std::all_of(first, first + kLanes, [&](const Fiber& fiber) { return fiber.stop == first->stop; }),
            "all lanes of a warp reach the same instruction");
  } while (first->stop != Stop::end && first->stop != Stop::block_barrier);
  return first->stop;
}

void run_block() {
  std::fill_n(shared, shared_size + kSharedMargin, std::byte{0xFF});
  is_reversed = !is_reversed;
  const int warps = place.threads / kLanes;
  for (int ended = 0; ended == 0;) {
    for (int i = 0; i < warps; ++i) ended += run_warp(in_order(i, warps)) == Stop::end ? 1 : 0;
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

}  // namespace

void run_grid(const Entry& entry, const void* args, int rows, int columns, int threads, std::size_t shared_bytes) {
  require(threads % kLanes == 0 && shared_bytes <= kSharedBytes, "a block is whole warps, and its memory fits");
  running = &entry;
  running_args = args;
  shared_size = shared_bytes;
  for (int block = 0; block < rows * columns; ++block) {
    place = {0, threads, block % rows, block / rows, columns, shared};
    run_block();
  }
}

std::uint64_t exchange_bits(std::uint64_t bits, int mask) {
  const Meeting& all = meet(Stop::shuffle, [&](Meeting& meeting) { meeting.bits[lane()] = bits; });
  return all.bits[lane() ^ mask];
}

}  // namespace model

using model::lane;
using model::Meeting;

void sync_block() { model::stop_at(model::Stop::block_barrier); }
void sync_warp() { model::stop_at(model::Stop::warp_barrier); }

// The bytes may change at once, and need not be right before the wait.
void start_copy(void* to, const void* from, bool is_read) {
  model::require_shared_chunk(to);
  model::require(reinterpret_cast<std::uintptr_t>(from) % 16 == 0 && model::is_on_device(from, 16),
                 "cp.async reads 16 aligned bytes of global memory");
  std::memset(to, 0xFF, 16);
  model::fibers[thread_index()].copies.push_back({to, is_read ? from : nullptr});
}

void finish_copies() {
  std::vector<model::Copy>& copies = model::fibers[thread_index()].copies;
  for (const auto [to, from] : copies) from != nullptr ? std::memcpy(to, from, 16) : std::memset(to, 0, 16);
  copies.clear();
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

// The fragments of mma.m16n8k16, by the PTX ISA's formulas for the row and column of each element i.
void multiply(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  const int group = lane() / 4;
  const int member = lane() % 4;
  const Meeting& all = model::meet(model::Stop::product, [&](Meeting& meeting) {
    for (int i = 0; i < 8; ++i) {
      meeting.a[group + (i & 2) * 4][2 * member + (i & 1) + (i & 4) * 2] = model::half_of(a[i / 2], i & 1);
    }
    for (int i = 0; i < 4; ++i)
      meeting.b[2 * member + (i & 1) + (i & 2) * 4][group] = model::half_of(i < 2 ? b0 : b1, i & 1);
  });
  for (int i = 0; i < 4; ++i) {
    float sum = 0;
    for (int k = 0; k < 16; ++k) sum += all.a[group + (i & 2) * 4][k] * all.b[k][2 * member + (i & 1)];
    sums[i] += sum;
  }
}

}  // namespace simak::cuda
