#include "checkpoint/checksum.h"

#include <xxhash.h>

namespace simak {

std::uint64_t checksum_of(const std::byte* bytes, std::size_t size) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return wide_checksum_of(bytes, size);
#endif
  return XXH3_64bits(bytes, size);
}

}  // namespace simak
