#include "checkpoint/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace simak {
namespace {

static_assert(std::endian::native == std::endian::little, "checkpoints are little-endian");

constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

float widen_bf16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

/// Exact. It selects by masks, so that it vectorises, and meets no subnormal float, which would be slow.
float widen_f16(std::uint32_t bits) {
  constexpr std::uint32_t kRebias = (127 - 15) << 23;
  const auto magnitude = static_cast<std::int32_t>(bits & 0x7fff);
  const std::uint32_t is_subnormal = -static_cast<std::uint32_t>(magnitude < 0x0400);
  const std::uint32_t is_special = -static_cast<std::uint32_t>(magnitude >= 0x7c00);
  const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const std::uint32_t normal = (magnitude << 13) + kRebias + (is_special & kRebias);
  return std::bit_cast<float>((bits & 0x8000) << 16 | (subnormal & is_subnormal) | (normal & ~is_subnormal));
}

/// Reads into the upper half of `out` and widens from the front, which never overtakes what is still to be read.
/// Blocks of a fixed size, copied aside, are what compilers vectorise at -O2.
template <float (*widen)(std::uint32_t)>
void read_halves(const File& file, std::uint64_t offset, std::size_t count, float* out) {
  constexpr std::size_t kBlock = 32;
  const std::span<std::byte> halves = std::as_writable_bytes(std::span(out, count)).last(2 * count);
  file.read(offset, halves);
  std::array<std::uint16_t, kBlock> block{};
  std::size_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    std::memcpy(block.data(), halves.data() + 2 * done, sizeof block);
    for (std::size_t i = 0; i < kBlock; ++i) out[done + i] = widen(block[i]);
  }
  if (done == count) return;
  std::memcpy(block.data(), halves.data() + 2 * done, 2 * (count - done));
  for (std::size_t i = 0; i < count - done; ++i) out[done + i] = widen(block[i]);
}

void read_f32(const File& file, std::uint64_t offset, std::size_t count, float* out) {
  file.read(offset, std::as_writable_bytes(std::span(out, count)));
}

void read_f64(const File& file, std::uint64_t offset, std::size_t count, float* out) {
  std::vector<double> values(count);
  file.read(offset, std::as_writable_bytes(std::span(values)));
  std::ranges::transform(values, out, [](double value) { return static_cast<float>(value); });
}

struct Dtype {
  std::string_view name;
  int bits = 0;
  FloatReader read = nullptr;
};

constexpr auto kDtypes = std::to_array<Dtype>({
    {"F32", 32, read_f32},
    {"BF16", 16, read_halves<widen_bf16>},
    {"F16", 16, read_halves<widen_f16>},
    {"F64", 64, read_f64},
    {"BOOL", 8},
    {"U8", 8},
    {"I8", 8},
    {"U16", 16},
    {"I16", 16},
    {"U32", 32},
    {"I32", 32},
    {"U64", 64},
    {"I64", 64},
    {"C64", 64},
    {"F8_E4M3", 8},
    {"F8_E5M2", 8},
    {"F8_E8M0", 8},
    {"F6_E2M3", 6},
    {"F6_E3M2", 6},
    {"F4", 4},
});

Dtype find_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kDtypes, name, &Dtype::name);
  return found == kDtypes.end() ? Dtype{} : *found;
}

}  // namespace

int dtype_bits(std::string_view dtype) { return find_dtype(dtype).bits; }

FloatReader float_reader(std::string_view dtype) { return find_dtype(dtype).read; }

std::optional<std::int64_t> element_count(std::span<const std::int64_t> shape) {
  // Empty sides are left out of the product, so that no part of an accepted shape overflows either.
  std::int64_t count = 1;
  for (const std::int64_t side : shape) {
    if (side < 0 || side > kMaxElements / count) return std::nullopt;
    count *= std::max<std::int64_t>(side, 1);
  }
  return std::ranges::contains(shape, 0) ? 0 : count;
}

std::vector<std::int64_t> dense_strides(std::span<const std::int64_t> shape) {
  std::vector<std::int64_t> strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

}  // namespace simak
