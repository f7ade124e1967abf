#pragma once

#include <cstdint>
#include <vector>

#include "ops/attention.h"
#include "simak/request.h"

namespace simak {

/// A batch's part in one cache group. Either half is empty if this pass does not do it.
struct GroupBatch {
  std::vector<std::int32_t> slots;  ///< Where each row's key and value go: page * page_tokens + place in the page.
  AttentionLayout layout;
};

/// One forward pass: the tokens of many sequences, packed with no padding.
struct Batch {
  std::vector<Token> tokens;
  std::vector<std::int32_t> type_ids;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> lengths;      ///< The length of each row's sequence, for RoPE types that depend on it.
  std::vector<std::int32_t> output_rows;  ///< The rows whose hidden states are wanted, ascending.
  std::vector<GroupBatch> groups;

  [[nodiscard]] int rows() const { return static_cast<int>(tokens.size()); }
};

}  // namespace simak
