// Prints the seconds that one of measure.py's workloads takes, where `simak bench` has no row for it.
//   driver attention SEQUENCES KEYS ROWS HEADS KV_HEADS HEAD_SIZE    the last ROWS of each causal sequence
//   driver beams FOLDER SOURCES SOURCE_TOKENS NEW_TOKENS BEAMS

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <random>

#include "backend/cuda/cuda_backend.h"
#include "base/arithmetic.h"
#include "simak/engine.h"

namespace simak::bench {
namespace {

constexpr int kRounds = 5;

/// The first rounds also load kernels and capture graphs.
double median_seconds(const std::function<void()>& work) {
  std::vector<double> times;
  for (int round = 0; round < 2 + kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    work();
    if (round >= 2) times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[kRounds / 2];
}

Buffer random_rows(Backend& ops, int rows, int columns, std::minstd_rand& random) {
  constexpr int kDistinct = 251;
  std::vector<float> values(static_cast<std::size_t>(kDistinct) * columns);
  std::ranges::generate(values, [&, normal = std::normal_distribution<float>()]() mutable { return normal(random); });
  std::vector<std::int32_t> picks(rows);
  std::ranges::generate(picks, [&] { return static_cast<int>(random() % kDistinct); });
  Buffer buffer = ops.allocate(rows, columns);
  ops.gather_rows(ops.upload(values, kDistinct), picks, buffer);
  return buffer;
}

double time_attention(int sequences, int keys, int rows, Heads heads) {
  constexpr int kRepeats = 10;
  const auto ops = cuda::make_backend({});
  std::minstd_rand random;
  const int page_tokens = ops->info().page_tokens;
  const int pages = ceil_div(keys, page_tokens);
  AttentionLayout layout;
  layout.page_ids.resize(static_cast<std::size_t>(sequences) * pages);
  std::ranges::iota(layout.page_ids, 0);
  std::ranges::shuffle(layout.page_ids, random);
  const auto store = ops->kv_store(1, heads, false);
  store->grow(sequences * pages);

  for (int sequence = 0; sequence < sequences; ++sequence) {
    std::vector<std::int32_t> slots(keys);
    for (int key = 0; key < keys; ++key) {
      slots[key] = layout.page_ids[sequence * pages + key / page_tokens] * page_tokens + key % page_tokens;
    }
    const int width = heads.kv * heads.dim;
    ops->prepare_qkv({heads}, {}, random_rows(*ops, keys, width, random), random_rows(*ops, keys, width, random),
                     {store.get()}, slots);
    layout.row_start.push_back((sequence + 1) * rows);
    layout.page_start.push_back((sequence + 1) * pages);
    for (int position = keys - rows; position < keys; ++position) {
      layout.query_pos.push_back(position);
      layout.key_lo.push_back(0);
      layout.key_hi.push_back(position + 1);
    }
  }

  const Buffer q = random_rows(*ops, sequences * rows, heads.query * heads.dim, random);
  const Buffer y = ops->allocate(q.rows, q.columns);
  const auto plan = ops->plan(layout, heads);
  const AttentionSpec spec{heads, 1 / std::sqrt(static_cast<float>(heads.dim))};
  const double seconds = median_seconds([&] {
    for (int i = 0; i < kRepeats; ++i) ops->attention(*plan, spec, q, {store.get()}, y);
    ops->download(y.slice_rows(0, 1));
  });
  return seconds / kRepeats;
}

double time_beams(const std::string& folder, int sources, int length, int tokens, int beams) {
  Engine engine(folder, {.device = DeviceKind::cuda, .reuse_prefixes = false});
  std::minstd_rand random;
  std::uniform_int_distribution<Token> token(2, engine.describe().vocabulary - 1);
  return median_seconds([&] {
    std::vector<Stream> streams;
    for (int i = 0; i < sources; ++i) {
      std::vector<Token> source(length);
      std::ranges::generate(source, [&] { return token(random); });
      streams.push_back(engine.generate(
          {.prompt = source, .max_tokens = tokens, .min_tokens = tokens, .temperature = 0.0F, .beams = beams}));
    }
    for (Stream& stream : streams) stream.get();
  });
}

double seconds_for(const std::vector<std::string>& words) {
  const auto number = [&](int index) { return std::stoi(words.at(index)); };
  if (words.at(1) == "beams") return time_beams(words.at(2), number(3), number(4), number(5), number(6));
  return time_attention(number(2), number(3), number(4), {number(5), number(6), number(7)});
}

}  // namespace
}  // namespace simak::bench

int main(int count, char** words) {
  try {
    fmt::print("{}\n", simak::bench::seconds_for({words, words + count}));
  } catch (const std::exception& error) {
    fmt::print(stderr, "driver: {}\n", error.what());
    return 1;
  }
}
