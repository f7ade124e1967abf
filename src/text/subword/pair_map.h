#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace simak::text {

/// Both halves reach the top bits.
inline std::uint64_t hash_pair(std::uint32_t first, std::uint32_t second) {
  return (std::uint64_t{first} << 32U | second) * 0x9E3779B97F4A7C15U;
}

/// A flat hash table whose keys are two numbers, the first of them below 2^32 - 1.
template <class Value>
class PairMap {
 public:
  explicit PairMap(std::size_t expected_size = 0) : slots_(std::bit_ceil(expected_size + expected_size / 2 + 4)) {}

  /// Null if there is none.
  [[nodiscard]] const Value* find(std::uint32_t first, std::uint32_t second) const {
    const Slot& slot = slots_[slot_of(first, second)];
    return slot.first == kEmpty ? nullptr : &slot.value;
  }

  /// The value for a key, which is `Value{}` if the key is new.
  Value& insert(std::uint32_t first, std::uint32_t second) {
    if (3 * (size_ + 1) > 2 * slots_.size()) {
      for (const Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (old.first != kEmpty) slots_[slot_of(old.first, old.second)] = old;
      }
    }
    Slot& slot = slots_[slot_of(first, second)];
    if (slot.first == kEmpty) {
      slot = {first, second};
      ++size_;
    }
    return slot.value;
  }

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  static constexpr std::uint32_t kEmpty = UINT32_MAX;
  struct Slot {
    std::uint32_t first = kEmpty;
    std::uint32_t second = 0;
    Value value{};
  };

  [[nodiscard]] std::size_t slot_of(std::uint32_t first, std::uint32_t second) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t i = hash_pair(first, second) >> std::countl_zero(mask);
    while (slots_[i].first != kEmpty && (slots_[i].first != first || slots_[i].second != second)) i = (i + 1) & mask;
    return i;
  }

  std::vector<Slot> slots_;
  std::size_t size_ = 0;
};

}  // namespace simak::text
