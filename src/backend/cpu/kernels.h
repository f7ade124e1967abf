#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "ops/attention.h"
#include "ops/descriptors.h"

// The line between the drivers, which divide an op among threads, and the kernels in isa/, which are built once for
// each instruction set and do one thread's piece.

namespace simak::cpu {

inline constexpr int kPageTokens = 32;
/// Softmax is taken over blocks of keys at fixed positions, merged in order: the same sums however work is divided.
inline constexpr int kBlockKeys = 256;
/// The most queries in one attention task.
inline constexpr int kTaskQueries = 96;
/// The most rows and packed columns in one linear task.
inline constexpr int kTaskRows = 256;
inline constexpr int kTaskColumns = 128;
inline constexpr int kSumsStride = kTaskColumns + 16;
/// A core reads memory faster from several places at once than from one (by half, on Zen 3). So a weight is dealt out
/// over this many planes, which a product reads side by side, fetching kStreamLead bytes ahead in each.
inline constexpr int kStreams = 4;
inline constexpr int kStreamLead = 256;

/// A few inputs of a feed-forward layer's second product are at times a hundred times the rest. A quantised weight of
/// that shape keeps so many inputs in float32. `columns` is that of whole panels.
inline constexpr int kExactInputs = 4;
static constexpr int exact_inputs(int depth, int columns) {
  return columns >= 128 && depth >= 2 * columns ? kExactInputs : 0;
}

/// A packed weight. Its rows are the columns of a product, and come in panels.
struct WeightView {
  std::byte* memory;
  int depth;
  int panels;  ///< The first half of a gated weight's are the gate's.
};

/// Some rows of x times some panels of a weight, through the epilogue into y.
struct LinearTask {
  const std::byte* encoded;  ///< All of x, from `encode_row`.
  WeightView weight;
  bool gated;
  const Epilogue* epilogue;
  Tensor y;  ///< All of it.
  int first_row, rows;
  int first_panel, panels;  ///< Of y.
  float* sums;              ///< Room for kTaskRows rows of kSumsStride.
};

/// Some queries of one segment and one KV head against some blocks of its keys. The query heads that share the KV head
/// count as extra queries: query i is row i / group and head i % group.
struct AttentionTask {
  const AttentionSpec* spec;
  Tensor q, y;
  const std::int32_t* query_pos;  ///< These three and the tensors start at the segment's first row.
  const std::int32_t* key_lo;
  const std::int32_t* key_hi;
  std::byte* const* pages;  ///< The segment's.
  std::size_t page_offset;  ///< Of this layer and head.
  int kv_head;
  int first_query, queries;
  int first_block, end_block;
  /// If set, the task has one block and leaves its unmerged result here, `partial_floats` for each query.
  float* partials;
  std::byte* scratch;  ///< `attention_scratch` bytes.
};

/// What depends on how a weight is stored.
struct WeightFormat {
  int panel_columns;
  int task_rows;  ///< As many as keep a task's part of x in the second-level cache. An eighth is still whole tiles.
  std::size_t (*bytes)(int depth, int panels);
  /// Only a quantised format has this. Before packing, it is told each input's mean weight, and the spread about that.
  /// A spread of zero marks one of the `exact_inputs`.
  void (*set_inputs)(const float* means, const float* spreads, WeightView weight);
  /// `scratch` has room for the depth, rounded up to 64.
  void (*pack_column)(const float* values, WeightView weight, int column, float* scratch);
  void (*unpack_column)(WeightView weight, int column, float scale, const float* residual, float* y);
  std::size_t (*encoded_bytes)(int rows, int depth);
  void (*encode_row)(Tensor x, int row, WeightView weight, std::byte* encoded);
  void (*linear)(const LinearTask& task);
  /// Runs the micro-kernel on operands in the first-level cache, and returns how many flops that was.
  double (*exercise)(int repeats);
};

/// What depends on how keys and values are stored.
struct KvFormat {
  std::size_t (*head_page_bytes)(Heads heads);
  /// Rows of one head, whose `slots` are all in this page. It may overwrite the keys.
  void (*store_kv)(Tensor keys, Tensor values, std::byte* head_page, const std::int32_t* slots);
  void (*copy_kv)(const std::byte* from, std::byte* to, Heads heads, int tokens);
  std::size_t (*attention_scratch)(Heads heads);
  int (*partial_floats)(Heads heads);
  void (*attend)(const AttentionTask& task);
  /// Finishes a task whose blocks were done apart. `partials` has theirs, one after the other.
  void (*merge_partials)(const AttentionTask& task);
  /// For one head: fills each row of `y` with its keys' weights.
  void (*write_weights)(const AttentionTask& task);
};

struct Kernels {
  const char* isa;
  const char* layout;  ///< Weights that one table has packed mean nothing to a table with another name here.
  WeightFormat f32;
  WeightFormat half;  ///< 16 bits a value.
  WeightFormat fine;  ///< The same, but always fixed point.
  WeightFormat int8, int6, int5, int4;
  KvFormat kv_f32, kv_half, kv_int8;

  void (*norm)(const float* x, int count, const NormSpec& spec, const float* residual, float* y);
  void (*rotate)(float* x, const float* rotation, int half);
  void (*rnn_cell)(const CellStep& step, int row, float* y);
  /// NaN if any value is NaN.
  float (*maximum)(const float* x, int count);
  /// The sum of exp((x - peak) / temperature).
  float (*sum_exp)(const float* x, int count, float peak, float temperature);
  void (*subtract)(float* x, int count, float amount);
  /// The first index from `first` on whose value is above `floor`, or `count`.
  int (*find_above)(const float* x, int first, int count, float floor);
  /// Reads all but 4 KB of the bytes, as a product streams a weight. The result only keeps the reads from being
  /// optimised away.
  float (*read_through)(const std::byte* memory, std::size_t bytes);
};

/// The kernels that this processor can run, the best first.
std::vector<const Kernels*> available_kernels();

/// The best that is no better than `cap`, which is empty or a value of SIMAK_ISA.
const Kernels& best_kernels(std::string_view cap);

}  // namespace simak::cpu
