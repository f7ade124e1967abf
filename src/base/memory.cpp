#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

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

}  // namespace

Memory allocate_memory(std::size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes) != 0) {
    fail(ErrorCode::overloaded, "out of memory: {} more bytes were needed", bytes);
  }
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [](std::byte* freed) { std::free(freed); }};
}

Memory Slabs::take(std::size_t bytes) {
  if (kChecksBounds || bytes > kSlab / 4) return allocate_memory(bytes);
  if (!slab_ || used_ + bytes > kSlab) {
    slab_ = allocate_memory(kSlab);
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
