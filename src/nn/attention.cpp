#include "nn/attention.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace simak {
namespace {

/// A bias this large, as in Qwen2's first layer, would leave a key's other channels only a few of the 256 levels.
constexpr float kLargeKeyBias = 16;

/// `keys` is the first of the projection's outputs that is a key.
CacheGroup group_for(CacheKind kind, Mask mask, Heads heads, const Projection& projection, int keys) {
  const auto is_large = [](float bias) { return std::abs(bias) > kLargeKeyBias; };
  const bool int8 = projection.in->options().kv_int8 && kind != CacheKind::scratch &&
                    std::ranges::none_of(projection.slice(keys, heads.kv * heads.dim).bias, is_large);
  return {.kind = kind, .mask = mask, .heads = heads, .int8 = int8};
}

}  // namespace

Heads heads_from(const Config& query, const Config& kv, const Config& dim, int width) {
  const int count = query.count();
  if (!dim && width % count != 0) {
    fail(ErrorCode::bad_checkpoint, "{} is {}, which does not divide the width of {}", query.where(), count, width);
  }
  const Heads heads{count, kv.count(count), dim.count(width / count)};
  if (heads.query % heads.kv != 0) {
    fail(ErrorCode::bad_checkpoint, "{} is {}, which does not divide the {} query heads", kv.where(), heads.kv, count);
  }
  if (std::int64_t{heads.query} * heads.dim > 1 << 24) {
    fail(ErrorCode::bad_checkpoint, "{} is {}: too many heads of {} values", query.where(), count, heads.dim);
  }
  return heads;
}

Heads heads_from(const Config& query, int width) { return heads_from(query, query, Config()["head_dim"], width); }

Scores Scores::usual(Heads heads) { return {1 / std::sqrt(static_cast<float>(heads.dim))}; }

SelfAttention::SelfAttention(const Projection& qkv, const Projection& out, Heads heads, Mask mask)
    : scores(Scores::usual(heads)),
      qkv_(linear(qkv.counted_as("attention"))),
      out_(linear(out.counted_as("attention"))),
      heads_(heads),
      cache_(qkv.in->cache(group_for(mask.after > 0 ? CacheKind::scratch : CacheKind::self, mask, heads, qkv,
                                     heads.query * heads.dim))) {}

void SelfAttention::add(Pass& pass, Tensor x, Tensor residual, Tensor y) const {
  const Buffer qkv = qkv_(pass.ops, x);
  const int kv_width = heads_.kv * heads_.dim;
  const Tensor q = qkv.slice_columns(0, heads_.query * heads_.dim);
  QkvSpec spec{heads_};
  if (query_norm) spec.query_norm = query_norm->spec();
  if (key_norm) spec.key_norm = key_norm->spec();
  if (rope) spec.rotation = pass.rotation(*rope);
  pass.store(cache_, spec, q, qkv.slice_columns(q.columns, kv_width),
             qkv.slice_columns(q.columns + kv_width, kv_width));
  out_.add(pass.ops, pass.attend(cache_, scores.spec(heads_), q, y.rows), residual, y);
}

CrossAttention::CrossAttention(const Projection& query, const Projection& kv, const Projection& out, Heads heads)
    : scores(Scores::usual(heads)),
      query_(linear(query.counted_as("cross attention"))),
      kv_(linear(kv.counted_as("cross attention"))),
      out_(linear(out.counted_as("cross attention"))),
      heads_(heads),
      cache_(query.in->cache(group_for(CacheKind::cross, bidirectional(), heads, kv, 0))) {}

void CrossAttention::add(Pass& pass, Tensor x, Tensor residual, Tensor y) const {
  out_.add(pass.ops, pass.attend(cache_, scores.spec(heads_), query_(pass.ops, x), y.rows), residual, y);
}

void CrossAttention::remember_source(Pass& pass, Tensor encoded) const {
  const Buffer kv = kv_(pass.ops, encoded);
  const int width = kv.columns / 2;
  pass.store(cache_, {heads_}, {}, kv.slice_columns(0, width), kv.slice_columns(width, width));
}

}  // namespace simak
