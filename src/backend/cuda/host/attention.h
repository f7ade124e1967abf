#pragma once

#include "backend/cuda/host/gpu.h"

namespace simak::cuda {

std::unique_ptr<KvStore> make_kv_store(Gpu& gpu, int layers, Heads heads, bool is_bfloat16);
void prepare_qkv(Gpu& gpu, const QkvSpec& spec, Tensor q, Tensor k, Tensor v, KvLayer kv, Ints slots);
std::unique_ptr<AttentionPlan> plan_attention(const AttentionLayout& layout);
void attention(Gpu& gpu, const AttentionPlan& plan, const AttentionSpec& spec, Tensor q, KvLayer kv, Output out);
void attention_weights(Gpu& gpu, const AttentionLayout& layout, const AttentionSpec& spec, int head, Tensor q,
                       KvLayer kv, Tensor y);

}  // namespace simak::cuda
