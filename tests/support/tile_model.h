#pragma once

// A model of the AMX instructions in backend/cpu/isa/tile_instructions.h, after the Intel 64 and IA-32 Architectures
// Software Developer's Manual, volume 2. It lets any processor with AVX2 test the kernels that use them.

#include <immintrin.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace simak::cpu {
namespace {

struct TileConfig {
  std::uint8_t palette;
  std::uint8_t start_row;
  std::uint8_t reserved[14];
  std::uint16_t row_bytes[16];
  std::uint8_t rows[16];
};

struct TileState {
  TileConfig config;
  alignas(32) std::uint32_t data[8][16][16];
};

inline thread_local TileState tile_state;

/// Where the hardware would raise #GP or #UD.
inline void tile_require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "AMX fault: %s\n", rule);
  std::abort();
}

inline void tile_release() { std::memset(&tile_state, 0, sizeof tile_state); }

template <class Config>
inline void tile_configure(const Config& given) {
  static_assert(sizeof given == 64 && sizeof(TileConfig) == 64);
  TileConfig config;
  std::memcpy(&config, static_cast<const void*>(&given), sizeof config);
  tile_require(config.palette <= 1, "the palette is 0 or 1");
  tile_release();
  if (config.palette == 0) return;
  for (const std::uint8_t byte : config.reserved) tile_require(byte == 0, "reserved bytes are zero");
  for (int tile = 0; tile < 16; ++tile) {
    tile_require(config.rows[tile] <= (tile < 8 ? 16 : 0), "there are 8 tiles of up to 16 rows");
    tile_require(config.row_bytes[tile] <= 64, "a row has up to 64 bytes");
    tile_require((config.rows[tile] == 0) == (config.row_bytes[tile] == 0), "a tile has both sizes or neither");
  }
  tile_state.config = config;
}

struct TileShape {
  int rows, words;
};

template <int Tile>
inline TileShape tile_shape() {
  static_assert(Tile >= 0 && Tile < 8);
  const TileConfig& config = tile_state.config;
  tile_require(config.rows[Tile] != 0, "a thread configures a tile before it uses it");
  tile_require(config.row_bytes[Tile] % 4 == 0, "a row is whole words");
  tile_require(config.start_row == 0, "only an interrupt leaves a start row");
  return {config.rows[Tile], config.row_bytes[Tile] / 4};
}

template <int Tile>
inline void tile_zero() {
  tile_shape<Tile>();
  std::memset(tile_state.data[Tile], 0, sizeof tile_state.data[Tile]);
}

template <int Tile>
inline void tile_load(const void* from, std::ptrdiff_t stride) {
  tile_zero<Tile>();
  const TileShape shape = tile_shape<Tile>();
  for (int row = 0; row < shape.rows; ++row) {
    std::memcpy(tile_state.data[Tile][row], static_cast<const char*>(from) + row * stride, 4 * shape.words);
  }
}

template <int Tile>
inline void tile_store(void* to, std::ptrdiff_t stride) {
  const TileShape shape = tile_shape<Tile>();
  for (int row = 0; row < shape.rows; ++row) {
    std::memcpy(static_cast<char*>(to) + row * stride, tile_state.data[Tile][row], 4 * shape.words);
  }
}

/// The products of the low and of the high halves are summed apart, and their sum is then added to the tile.
/// Rounding is to nearest, and denormals count as zero.
template <int Sums, int Rows, int Columns>
__attribute__((noinline)) void tile_dot_bf16() {
  static_assert(Sums != Rows && Sums != Columns && Rows != Columns);
  const TileShape c = tile_shape<Sums>();
  const TileShape a = tile_shape<Rows>();
  const TileShape b = tile_shape<Columns>();
  tile_require(c.rows == a.rows && c.words == b.words && a.words == b.rows, "the shapes of a product agree");

  const auto low = [](__m256i pairs) { return _mm256_castsi256_ps(_mm256_slli_epi32(pairs, 16)); };
  const auto high = [](__m256i pairs) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_srli_epi32(pairs, 16), 16));
  };
  const unsigned control = _mm_getcsr();
  _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  asm volatile("" : : : "memory");
  for (int m = 0; m < c.rows; ++m) {
    for (int n = 0; n < c.words; n += 8) {
      __m256 even = _mm256_setzero_ps();
      __m256 odd = _mm256_setzero_ps();
      for (int k = 0; k < a.words; ++k) {
        const __m256i left = _mm256_set1_epi32(static_cast<int>(tile_state.data[Rows][m][k]));
        const __m256i right = _mm256_load_si256(reinterpret_cast<const __m256i*>(&tile_state.data[Columns][k][n]));
        even = _mm256_fmadd_ps(low(left), low(right), even);
        odd = _mm256_fmadd_ps(high(left), high(right), odd);
      }
      auto* sums = reinterpret_cast<float*>(&tile_state.data[Sums][m][n]);
      _mm256_store_ps(sums, _mm256_load_ps(sums) + (even + odd));
    }
  }
  asm volatile("" : : : "memory");
  _mm_setcsr(control);
}

/// TDPBSSD: each word of the operands is four signed bytes, and the sums wrap round in 32 bits.
template <int Sums, int Rows, int Columns>
__attribute__((noinline)) void tile_dot_bytes() {
  static_assert(Sums != Rows && Sums != Columns && Rows != Columns);
  const TileShape c = tile_shape<Sums>();
  const TileShape a = tile_shape<Rows>();
  const TileShape b = tile_shape<Columns>();
  tile_require(c.rows == a.rows && c.words == b.words && a.words == b.rows, "the shapes of a product agree");

  const auto even = [](__m256i bytes) { return _mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 8); };
  const auto odd = [](__m256i bytes) { return _mm256_srai_epi16(bytes, 8); };
  for (int m = 0; m < c.rows; ++m) {
    for (int n = 0; n < c.words; n += 8) {
      auto& sums = *reinterpret_cast<__m256i*>(&tile_state.data[Sums][m][n]);
      for (int k = 0; k < a.words; ++k) {
        const __m256i left = _mm256_set1_epi32(static_cast<int>(tile_state.data[Rows][m][k]));
        const __m256i right = _mm256_load_si256(reinterpret_cast<const __m256i*>(&tile_state.data[Columns][k][n]));
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(even(left), even(right)));
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(odd(left), odd(right)));
      }
    }
  }
}

}  // namespace
}  // namespace simak::cpu
