#pragma once

#include <cstdint>
#include <vector>

#include "ops/attention.h"
#include "simak/result.h"

namespace simak {

/// A segment's rows [first_row, first_row + rows), whose weights go into `map` at their positions.
struct Capture {
  AttentionMap* map = nullptr;
  int first_row = 0;
  int rows = 0;
};

/// A batch's part in one cache group. Either half is empty if this pass does not do it.
struct GroupBatch {
  std::vector<std::int32_t> slots;  ///< Where each row's key and value go: page * page_tokens + place in the page.
  AttentionLayout layout;
  std::vector<Capture> captures;
  /// In a group of recurrent states: the page that each row starts from. `slots` has each sequence's own page.
  std::vector<std::int32_t> previous_pages;
};

/// One forward pass: the tokens of many sequences, packed with no padding.
struct Batch {
  std::vector<Token> tokens;
  std::vector<float> values;  ///< [rows, ModelInfo::input_values], for a model that reads numbers.
  std::vector<std::int32_t> type_ids;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> lengths;      ///< The length of each row's sequence, for RoPE types that depend on it.
  std::vector<std::int32_t> output_rows;  ///< The rows whose hidden states are wanted, ascending.
  std::vector<GroupBatch> groups;

  [[nodiscard]] int rows() const { return static_cast<int>(tokens.size()); }
};

}  // namespace simak
