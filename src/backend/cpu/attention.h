#pragma once

#include <memory>

#include "backend/cpu/workers.h"

namespace simak::cpu {

std::unique_ptr<KvStore> make_kv_store(const KvFormat& format, int layers, Heads heads);
void prepare_qkv(Workers& workers, const QkvSpec& spec, Tensor q, Tensor k, Tensor v, KvLayer kv, Ints slots);

std::unique_ptr<AttentionPlan> plan_attention(const AttentionLayout& layout, Heads heads, int threads);
void attention(Workers& workers, const AttentionPlan& plan, const AttentionSpec& spec, Tensor q, KvLayer kv, Tensor y);
void attention_weights(Workers& workers, const AttentionLayout& layout, const AttentionSpec& spec, int head, Tensor q,
                       KvLayer kv, Tensor y);

}  // namespace simak::cpu
