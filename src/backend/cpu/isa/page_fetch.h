#pragma once

#include "backend/cpu/isa/tiles.h"

namespace simak::cpu {
namespace {

struct Keys {
  int lo, hi;
};

/// Fetches the same part of each page that some keys are in, in the course of several products. A core reads four
/// pages faster than one, so each stream has a quarter of the keys.
template <int kPanel>
class PageFetch {
 public:
  /// Fetches nothing.
  PageFetch() = default;

  /// The part is `bytes` from `offset` on, and a product has `words` steps. `keys` may be empty.
  PageFetch(std::byte* const* pages, Keys keys, std::size_t offset, int bytes, int products, int words)
      : pages_(pages),
        offset_(offset),
        bytes_(bytes),
        first_(keys.lo),
        quarter_(round_up(keys.hi - keys.lo, kPanel) / kStreams),
        keys_per_product_(quarter_ / products),
        pace_(4 * keys_per_product_ * bytes / (kPageTokens * words)) {}

  [[nodiscard]] HWY_INLINE Lookahead during(int product) const {
    if (pace_ <= 0) return Lookahead::evenly(this, 0, 0);
    Lookahead ahead{{}, pace_};
#pragma GCC unroll 4
    for (int stream = 0; stream < kStreams; ++stream) {
      const int key = first_ + stream * quarter_ + product * keys_per_product_;
      ahead.places[stream] = pages_[key / kPageTokens] + offset_ + key % kPageTokens * bytes_ / kPageTokens;
    }
    return ahead;
  }

 private:
  std::byte* const* pages_ = nullptr;
  std::size_t offset_ = 0;
  int bytes_ = 0;
  int first_ = 0;
  int quarter_ = 0;
  int keys_per_product_ = 0;
  int pace_ = 0;
};

}  // namespace
}  // namespace simak::cpu
