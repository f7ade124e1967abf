#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace simak {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = 2 << 20;
constexpr std::size_t kSlab = 64 << 20;  // What is never touched never becomes resident.

/// AddressSanitizer sees only the ends of whole allocations.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kChecksBounds = true;
#else
constexpr bool kChecksBounds = false;
#endif

[[noreturn]] void fail_allocation(std::size_t bytes) {
  fail(ErrorCode::overloaded, "out of memory: {} more bytes were needed", bytes);
}

/// The system clears each page for the thread that first touches it.
Memory allocate_zeros(std::size_t bytes) {
  std::size_t room = bytes + kHugePage;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail_allocation(bytes);
  Memory all(static_cast<std::byte*>(start), [room](std::byte* freed) { munmap(freed, room); });
  madvise(std::align(kHugePage, bytes, start, room), bytes, MADV_HUGEPAGE);
  return {std::move(all), static_cast<std::byte*>(start)};
}

}  // namespace

Memory allocate_memory(std::size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes) != 0) fail_allocation(bytes);
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [](std::byte* freed) { std::free(freed); }};
}

Memory Slabs::take(std::size_t bytes) {
  if (kChecksBounds) {
    Memory own = allocate_memory(bytes);
    std::memset(own.get(), 0, bytes);
    return own;
  }
  if (bytes > kSlab / 4) return allocate_zeros(bytes);
  if (!slab_ || used_ + bytes > kSlab) {
    slab_ = allocate_zeros(kSlab);
    used_ = 0;
  }
  Memory piece(slab_, slab_.get() + used_);
  used_ += round_up(bytes, kCacheLine);
  return piece;
}

std::byte* Scratch::at_least(std::size_t bytes) {
  if (bytes > size_) {
    const std::size_t size = std::max(bytes, size_ + size_ / 2);
    memory_ = allocate_memory(size);
    size_ = size;
  }
  return memory_.get();
}

}  // namespace simak
