// The backend here is the CPU's, so a tensor may be a view of the caller's memory.
#include "simak/ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "engine/open.h"
#include "nn/rope.h"

namespace simak {
namespace {

constexpr double kMostOpRows = 1 << 30;  // Of a token's heads, or of tokens in whole pages: these are counted in ints.
constexpr int kMostOpWidth = 1 << 24;
constexpr int kRopeRows = 1024;

/// No op writes through a view of an input.
Tensor rows_of(std::span<const float> values, int columns) {
  return {const_cast<float*>(values.data()), static_cast<int>(values.size() / columns), columns, columns};
}
Tensor rows_of(const HeadArray& x) { return rows_of(x.values, x.heads * x.size); }

void check_count(std::string_view name, std::size_t count, std::size_t wanted) {
  if (count != wanted) fail(ErrorCode::bad_request, "{} has {} values, but needs {}", name, count, wanted);
}

void check_shape(std::string_view name, const HeadArray& x, int page_tokens) {
  if (std::min({x.batch, x.tokens, x.heads, x.size}) < 1) fail(ErrorCode::bad_request, "{} is empty", name);
  if (std::int64_t{x.heads} * x.size > kMostOpWidth ||
      (static_cast<double>(x.tokens) + page_tokens) * x.batch * x.heads > kMostOpRows) {
    fail(ErrorCode::bad_request, "{} is too large: a token may have 2^24 values, and all tokens 2^30 heads", name);
  }
  check_count(name, x.values.size(), static_cast<std::size_t>(x.batch) * x.tokens * x.heads * x.size);
}

void check_same(std::string_view what, std::string_view names, int one, int other) {
  if (one != other) fail(ErrorCode::bad_request, "{} need the same {}, but have {} and {}", names, what, one, other);
}

void check_attention(const HeadArray& q, const HeadArray& k, const HeadArray& v, const AttentionOptions& options) {
  check_same("batch size", "q and k", q.batch, k.batch);
  check_same("head size", "q and k", q.size, k.size);
  check_same("batch size", "k and v", k.batch, v.batch);
  check_same("number of heads", "k and v", k.heads, v.heads);
  check_same("number of tokens", "k and v", k.tokens, v.tokens);
  if (q.heads % k.heads != 0) {
    fail(ErrorCode::bad_request, "the {} heads of q cannot be shared evenly among the {} of k", q.heads, k.heads);
  }
  if (options.window.value_or(1) < 1) fail(ErrorCode::bad_request, "window must be at least 1");
  if (!std::isfinite(options.scale.value_or(1))) fail(ErrorCode::bad_request, "scale must be finite");
  if ((options.causal || options.window) && q.tokens > k.tokens) {
    fail(ErrorCode::bad_request, "with a mask, {} queries need at least as many keys, not {}", q.tokens, k.tokens);
  }
}

/// A segment for each sequence, with `pages` of its own.
AttentionLayout layout_of(const HeadArray& q, int keys, int pages, const AttentionOptions& options) {
  const int window = std::min(options.window.value_or(keys), keys);
  const bool is_masked = options.causal || options.window;
  AttentionLayout layout;
  for (int sequence = 1; sequence <= q.batch; ++sequence) {
    layout.row_start.push_back(sequence * q.tokens);
    layout.page_start.push_back(sequence * pages);
    for (int position = keys - q.tokens; position < keys; ++position) {
      layout.query_pos.push_back(std::max(position, 0));
      layout.key_lo.push_back(std::max(position - window + 1, 0));
      layout.key_hi.push_back(is_masked ? std::min(position + (options.causal ? 1 : window), keys) : keys);
    }
  }
  layout.page_ids.resize(layout.page_start.back());
  std::ranges::iota(layout.page_ids, 0);
  return layout;
}

}  // namespace

struct Ops::State {
  std::unique_ptr<Backend> backend;
  int page_tokens = backend->info().page_tokens;
  std::mutex mutex;
};

Ops::Ops(Precision precision, int threads) {
  if (precision != Precision::f32 && precision != Precision::bf16) {
    fail(ErrorCode::unsupported, "the kernels run on their own in f32 or bf16");
  }
  state_ = std::make_shared<State>(open_backend({.precision = precision, .threads = threads}));
}

void Ops::attention(HeadArray q, HeadArray k, HeadArray v, const AttentionOptions& options, std::span<float> y) const {
  const int page_tokens = state_->page_tokens;
  check_shape("q", q, page_tokens);
  check_shape("k", k, page_tokens);
  check_shape("v", v, page_tokens);
  check_attention(q, k, v, options);
  const HeadArray result{y, q.batch, q.tokens, q.heads, v.size};
  check_shape("the result", result, page_tokens);

  const int pages = ceil_div(k.tokens, page_tokens);
  const AttentionLayout layout = layout_of(q, k.tokens, pages, options);
  std::vector<std::int32_t> slots;
  for (int sequence = 0; sequence < k.batch; ++sequence) {
    for (int token = 0; token < k.tokens; ++token) slots.push_back(sequence * pages * page_tokens + token);
  }
  const Heads heads{q.heads, k.heads, q.size, v.size};
  const float scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(q.size)));

  const std::scoped_lock lock(state_->mutex);
  Backend& ops = *state_->backend;
  const auto store = ops.kv_store(1, heads, false);
  store->grow(k.batch * pages);
  ops.prepare_qkv({.heads = heads}, {}, rows_of(k), rows_of(v), {store.get()}, slots);
  ops.attention(*ops.plan(layout, heads), {.heads = heads, .scale = scale}, rows_of(q), {store.get()}, rows_of(result));
}

void Ops::rope(HeadArray x, std::span<const std::int32_t> positions, double theta, std::span<float> y) const {
  check_shape("x", x, state_->page_tokens);
  check_count("the result", y.size(), x.values.size());
  const Tensor turned = rows_of(y, x.heads * x.size);
  if (std::ssize(positions) != x.tokens) check_count("positions", positions.size(), turned.rows);
  if (x.size % 2 != 0) fail(ErrorCode::bad_request, "RoPE turns pairs of values, but a head has {}", x.size);
  if (!(theta >= 1 && theta <= std::numeric_limits<float>::max())) {
    fail(ErrorCode::bad_request, "theta must be finite and at least 1, not {}", theta);
  }
  const Config config =
      Config::parse(fmt::format(R"({{"max_position_embeddings": 1, "rope_theta": {}}})", theta), "the RoPE's settings");
  ModelInfo unused;
  const Rope rope(config, rope_settings(config), x.size, unused);
  std::vector<float> table(positions.size() * rope.width());
  rope.fill_rotations(positions, std::vector<std::int32_t>(positions.size()), table.data());
  const Tensor rotations = rows_of(table, x.size);
  std::ranges::copy(x.values, y.begin());

  // The backend turns queries while it stores their keys, so it is given one head of zeros to store.
  const Heads heads{.query = x.heads, .kv = 1, .dim = x.size, .value_dim = 1};
  std::vector<std::int32_t> slots(std::min(kRopeRows, rotations.rows));
  std::ranges::iota(slots, 0);
  std::vector<float> zeros(slots.size() * x.size);
  const std::scoped_lock lock(state_->mutex);
  const auto store = state_->backend->kv_store(1, heads, true);
  store->grow(ceil_div(static_cast<int>(slots.size()), state_->page_tokens));
  for (int row = 0, count = 0; row < turned.rows; row += count) {
    const int first = row % rotations.rows;
    count = std::min(kRopeRows, rotations.rows - first);
    const Tensor keys = rows_of(zeros, x.size).slice_rows(0, count);
    state_->backend->prepare_qkv({.heads = heads, .rotation = rotations.slice_rows(first, count)},
                                 turned.slice_rows(row, count), keys, keys.slice_columns(0, 1), {store.get()},
                                 std::span(slots).first(count));
  }
}

void Ops::rms_norm(std::span<const float> x, int width, std::span<const float> weight, float epsilon,
                   std::span<float> y) const {
  const auto rows = static_cast<int>(std::min<std::size_t>(x.size() / std::max(width, 1), kMostOpRows + 1));
  check_shape("x", {x, 1, rows, 1, width}, 0);
  check_count("the result", y.size(), x.size());
  if (!weight.empty()) check_count("weight", weight.size(), width);
  if (!(epsilon >= 0 && std::isfinite(epsilon)))
    fail(ErrorCode::bad_request, "epsilon must be finite and not negative");
  const NormSpec spec{.epsilon = epsilon, .weight = weight.empty() ? Tensor() : rows_of(weight, width)};
  const std::scoped_lock lock(state_->mutex);
  state_->backend->norm(rows_of(x, width), spec, {}, rows_of(y, width));
}

}  // namespace simak
