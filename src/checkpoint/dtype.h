#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace simak {

/// The width of one element of a type that safetensors names; 0 for any other name.
int dtype_bits(std::string_view dtype);

/// How many elements a shape has; nothing if a side is negative or their size in bits could overflow.
std::optional<std::int64_t> element_count(std::span<const std::int64_t> shape);

/// The strides of a row-major tensor whose shape `element_count` accepts.
std::vector<std::int64_t> dense_strides(std::span<const std::int64_t> shape);

/// Reads `count` consecutive elements at a byte offset, as floats.
using FloatReader = void (*)(const File& file, std::uint64_t offset, std::size_t count, float* out);

/// Null unless `dtype` is F32, F16, BF16 or F64.
FloatReader float_reader(std::string_view dtype);

}  // namespace simak
