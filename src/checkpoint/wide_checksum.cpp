// It has compiler options of its own, so it must use no inline function that another file could share.

#include <xxhash.h>

#include "checkpoint/checksum.h"

namespace simak {

std::uint64_t wide_checksum_of(const std::byte* bytes, std::size_t size) { return XXH3_64bits(bytes, size); }

}  // namespace simak
