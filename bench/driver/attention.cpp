#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backend/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "driver.h"

namespace simak::bench {
namespace {

Buffer random_rows(Backend& ops, int rows, int columns, std::minstd_rand& random) {
  std::normal_distribution<float> normal;
  std::vector<float> pool(static_cast<std::size_t>(rows) + columns);
  for (float& value : pool) value = normal(random);
  Buffer buffer = ops.allocate(rows, columns);
  for (int row = 0; row < rows; ++row) std::copy_n(&pool[random() % rows], columns, buffer.row(row));
  return buffer;
}

std::vector<std::int32_t> counting(int first, int count) {
  std::vector<std::int32_t> values(count);
  std::ranges::iota(values, first);
  return values;
}

}  // namespace

const cpu::Kernels& kernels() {
  const char* cap = std::getenv("SIMAK_ISA");
  return cpu::best_kernels(cap ? cap : "");
}

Json time_attention(const Json& request) {
  const int length = request.at("length");
  const Heads heads{.query = request.at("heads"), .kv = request.at("kv_heads"), .dim = request.at("head_size")};
  const auto ops = cpu::make_backend(kernels(), Precision::bf16, request.at("threads"));

  std::minstd_rand random;
  const Buffer q = random_rows(*ops, length, heads.query * heads.dim, random);
  const Buffer k = random_rows(*ops, length, heads.kv * heads.dim, random);
  const Buffer v = random_rows(*ops, length, heads.kv * heads.dim, random);
  const Buffer y = random_rows(*ops, length, heads.query * heads.dim, random);
  const int pages = ceil_div(length, ops->info().page_tokens);
  const auto store = ops->kv_store(1, heads, false);
  store->grow(pages);
  const AttentionLayout layout{.row_start = {0, length},
                               .page_start = {0, pages},
                               .page_ids = counting(0, pages),
                               .query_pos = counting(0, length),
                               .key_lo = std::vector<std::int32_t>(length),
                               .key_hi = counting(1, length)};
  const AttentionSpec spec{.heads = heads, .scale = 1 / std::sqrt(static_cast<float>(heads.dim))};
  const auto store_keys = [&] { ops->prepare_qkv({.heads = heads}, q, k, v, {store.get(), 0}, layout.query_pos); };

  store_keys();  // A running engine's pages have been touched before.
  return {{"seconds", seconds_for([&] {
             for (int left = request.value("repeats", 1); left > 0; --left) {
               store_keys();
               if (!request.value("store_only", false))
                 ops->attention(*ops->plan(layout, heads), spec, q, {store.get(), 0}, y);
             }
           })}};
}

}  // namespace simak::bench
