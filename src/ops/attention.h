#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/tensor.h"
#include "ops/descriptors.h"

namespace simak {

struct Heads {
  int query = 0;
  int kv = 0;  ///< Each serves query / kv consecutive query heads.
  int dim = 0;
  int value_dim = dim;
  bool operator==(const Heads&) const = default;
};

/// The values at each end of a bias table that must equal the outermost one, so that a kernel can clamp whole vectors.
inline constexpr int kBiasMargin = 16;

/// A score is scaled, soft-capped, biased, masked and then normalised. A row that sees no key yields zeros.
struct AttentionSpec {
  Heads heads;
  float scale = 1;
  float softcap = 0;  ///< 0: none.
  /// Optional, [query heads, 2 * reach + 1]: column reach + (key position - query position), clamped to the table.
  Tensor bias;
  /// Optional, [query heads, dim]: v, for the score v . tanh(q + k) in place of q . k. It needs an `exact` store.
  Tensor additive;
};

/// Which keys each row of a batch sees. The rows of a segment are adjacent, and read the same pages.
struct AttentionLayout {
  std::vector<std::int32_t> row_start{0};   ///< Segment s has rows [row_start[s], row_start[s + 1]).
  std::vector<std::int32_t> page_start{0};  ///< Its key j is in page page_ids[page_start[s] + j / page_tokens].
  std::vector<std::int32_t> page_ids;       ///< -1 for a page that no row sees.
  std::vector<std::int32_t> query_pos;      ///< Each row's position among its keys.
  std::vector<std::int32_t> key_lo;         ///< Each row sees keys [lo, hi). This is the whole mask.
  std::vector<std::int32_t> key_hi;

  [[nodiscard]] int segments() const { return static_cast<int>(row_start.size()) - 1; }

  void add_segment(Ints pages) {
    page_ids.insert(page_ids.end(), pages.begin(), pages.end());  // nvcc reads this as C++20.
    page_start.push_back(static_cast<int>(page_ids.size()));
    row_start.push_back(row_start.back());
  }
  /// To the last segment.
  void add_row(int position, int lo, int hi) {
    query_pos.push_back(position);
    key_lo.push_back(lo);
    key_hi.push_back(hi);
    ++row_start.back();
  }
};

/// A layout, divided into work once for all the layers that use it. The layout must outlive it.
struct AttentionPlan {
  virtual ~AttentionPlan() = default;
};

/// Pages of keys and values for some layers, or of recurrent states. The bytes inside a page are the backend's
/// business.
class KvStore {
 public:
  virtual ~KvStore() = default;

  /// Of one page, over all layers.
  [[nodiscard]] virtual std::size_t page_bytes() const = 0;
  /// Makes pages [0, pages) usable.
  virtual void grow(int pages) = 0;
};

struct KvLayer {
  KvStore* store = nullptr;
  int layer = 0;
};

struct PageCopy {
  int from = 0;
  int to = 0;
  int tokens = 0;  ///< How many slots are filled.
};

/// What happens to queries and keys between their projection and attention.
struct QkvSpec {
  Heads heads;
  std::optional<NormSpec> query_norm;  ///< Over each head.
  std::optional<NormSpec> key_norm;
  /// Optional, [rows, 2 * half]: each row's cosines and then its sines. Values i and i + half of a head turn together.
  Tensor rotation;
};

}  // namespace simak
