#pragma once

// What the host knows of the kernels: the arguments of each, and the table of their entry points.

#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/attention.h"
#include "ops/descriptors.h"
#include "ops/selection.h"

namespace simak::cuda {

inline constexpr int kWarp = 32;
/// Of a block, in every kernel that does not choose by the length of a row.
inline constexpr int kThreads = 128;
inline constexpr int kWarps = kThreads / kWarp;
inline constexpr int kMostThreads = 1024;
/// The shared memory that a reduction over a block needs, and one counter.
inline constexpr int kReductionBytes = (kMostThreads / kWarp + 1) * 8;

inline constexpr int kPageTokens = kWarp;
/// Softmax is taken over blocks of keys at fixed positions, which are merged in order. So a row has the same bits
/// whether one block of threads takes all of its keys or many share them.
inline constexpr int kBlockKeys = 512;

using Bfloat16 = std::uint16_t;

/// A dense matrix for cuBLASLt, with zeros up to a width of whole 16-byte words.
struct Operand {
  void* data = nullptr;
  int width = 0;
  bool is_bfloat16 = false;
};

struct Move {
  const void* from = nullptr;
  void* to = nullptr;
};

struct CopyArgs {
  const Move* moves = nullptr;  ///< One for each row of the grid. If null, `only` is made.
  Move only;
  std::size_t words = 0;  ///< Of four bytes.
};

/// Rows of the grid past those of `from` become zeros.
struct ConvertArgs {
  Tensor from;
  Operand to;
};

struct EmbedArgs {
  Operand table;
  const std::int32_t* ids;
  float scale;
  Tensor residual, y;
};

/// A kernel's y, and optionally a dense copy in bfloat16, which saves the product after it a conversion. `put` also
/// takes a y that has no data.
struct Output {
  Tensor y;
  Bfloat16* rounded = nullptr;

  /// The part that starts here.
  [[nodiscard]] constexpr Output from(std::ptrdiff_t row, int column) const {
    return {{y.data + row * y.stride + column}, rounded == nullptr ? nullptr : rounded + row * y.columns + column};
  }
};

struct NormArgs {
  Tensor x;
  NormSpec spec;
  Tensor residual;
  Output out;
};

/// What becomes of a product's sums.
struct Finish {
  Epilogue epilogue;
  bool gated;
  Output out;

  [[nodiscard]] constexpr bool only_adds() const { return !gated && epilogue.act == Act::none && epilogue.scale == 1; }
};

struct FinishArgs {
  Tensor sums;
  Finish then;
};

inline constexpr int kFewRows = 8;

struct FewRowsArgs {
  Operand weight;
  const void* x;  ///< As wide as the weight, and bfloat16 too.
  Finish then;
};

struct PoolArgs {
  const Pooled* sequences;
  PoolMode mode;
  Tensor y;
};

struct CellArgs {
  CellStep step;
  Tensor y;
};

/// Where one layer lies in a page, which is [layer][KV head][keys, then values]. Values are [token][value_width].
/// Keys are [token][key_width] in bfloat16, for the tensor cores, and [key_width][token] in float32, where each
/// thread of a warp takes a token.
struct PageFormat {
  bool is_bfloat16 = false;
  int key_width = 0;
  int value_width = 0;
  std::size_t layer_offset = 0;

  [[nodiscard]] constexpr std::size_t column_bytes() const { return std::size_t{kPageTokens} * (is_bfloat16 ? 2 : 4); }
  [[nodiscard]] constexpr std::size_t keys_at(int head) const {
    return layer_offset + column_bytes() * (key_width + value_width) * head;
  }
  [[nodiscard]] constexpr std::size_t values_at(int head) const { return keys_at(head) + column_bytes() * key_width; }
};

struct Slot {
  std::byte* page;
  std::ptrdiff_t token;
};

/// What happens to the heads of q, or to those of k.
struct HeadStep {
  Tensor x;
  int heads = 0;
  bool is_normed = false;
  NormSpec norm;
};

struct QkvArgs {
  HeadStep q, k;
  Tensor v, rotation;
  Heads heads;
  PageFormat format;
  const Slot* slots;
};

/// One row of an `AttentionLayout`.
struct Sight {
  int lo, hi, position;
  int first_page;
};

/// The work of one block of threads on each KV head. Query i of a segment is head i % group of its row i / group.
struct Piece {
  int first_row = 0;  ///< The segment's.
  int first_page = 0;
  int first_query = 0;
  int queries = 0;
  int lo = 0;  ///< Its keys.
  int hi = 0;
  int partial = -1;  ///< Where its unmerged results start, counted in queries. -1: it has all of their keys.
};

/// For a kernel whose blocks stay: with n of them, block b takes assignments b, b + n, ... until one has no queries.
struct Assignment {
  Piece piece;
  int kv_head = 0;
};

/// A query whose keys were split: its partial results are `count`, and `step` apart.
struct Merge {
  int first_row = 0;
  int query = 0;
  int partial = 0;
  int step = 0;
  int count = 0;
};

struct AttentionArgs {
  AttentionSpec spec;
  Tensor q;
  Output out;
  PageFormat format;
  const std::byte* const* pages = nullptr;
  const Sight* sights = nullptr;
  const Piece* pieces = nullptr;
  const Assignment* assignments = nullptr;
  const Merge* merges = nullptr;
  float* partials = nullptr;  ///< [partial][KV head][values, their peak, their total weight]
  int head = 0;               ///< The one whose weights are wanted.
};

/// Where one of a selection's lists lies among the words of a call.
struct Words {
  int first = 0;
  int count = 0;
};

/// A `Selection` as plain data. No token is twice in `biased` or in `repeated`.
struct SelectRow {
  Words biased, biases, repeated, banned, allowed, forced;
  float repetition_penalty = 1;
  bool normalize = false;
  bool renormalize = false;
  bool is_sampled = false;
  Sampling sampling;
  std::uint64_t noise = 0;
  int count = 0;
  int report = -1;  ///< -1: none.
  Token target = -1;
  std::size_t first_choice = 0;  ///< Its `count` candidates start here, and then its `report` likeliest tokens.
};

struct Choice {
  Candidate candidate;
  float logprob;
};

struct SelectOutcome {
  int is_finite, candidates, reported;
  float target_score;
};

struct SelectArgs {
  Tensor logits;
  Tensor logprobs;  ///< Working memory, if any row has a report.
  const SelectRow* rows;
  const std::int32_t* words;
  Candidate* lists;  ///< Working memory: one for each logit.
  SelectOutcome* outcomes;
  Choice* choices;  ///< In no order.
};

template <class Args>
struct Kernel {
  const void* entry = nullptr;
  int shared_bytes = 0;
};

/// A kernel for attention, and the largest piece that it takes.
struct AttentionKernel {
  Kernel<AttentionArgs> kernel;
  int dim = 0;
  int queries = 0;
  int threads = kThreads;
};

struct FewRowsKernel {
  const void* entry = nullptr;
  int row_bytes = 0;

  [[nodiscard]] Kernel<FewRowsArgs> for_rows(int rows) const { return {entry, (16 + rows) * row_bytes}; }
};

struct Kernels {
  Kernel<CopyArgs> copy;
  Kernel<ConvertArgs> convert;
  Kernel<EmbedArgs> embed;
  Kernel<NormArgs> norm;
  Kernel<FinishArgs> finish;
  FewRowsKernel few_rows;
  Kernel<PoolArgs> pool;
  Kernel<CellArgs> rnn_cell;
  Kernel<QkvArgs> prepare_qkv;
  std::array<AttentionKernel, 5> flash;   ///< By rising `dim`, and then by rising `queries`.
  std::array<AttentionKernel, 2> hopper;  ///< The same.
  AttentionKernel plain;                  ///< Each column of its grid takes `dim` values of a head of any size.
  Kernel<AttentionArgs> merge;
  Kernel<AttentionArgs> weights;
  Kernel<SelectArgs> select;
};

const Kernels& kernels();

}  // namespace simak::cuda
