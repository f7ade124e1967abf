#pragma once

#include <cstddef>
#include <cstdint>

namespace simak {

/// XXH3, which keeps up with memory.
std::uint64_t checksum_of(const std::byte* bytes, std::size_t size);
/// The same value, on an x86 processor that has AVX2.
std::uint64_t wide_checksum_of(const std::byte* bytes, std::size_t size);

}  // namespace simak
