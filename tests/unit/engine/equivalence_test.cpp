#include <gtest/gtest.h>

#include <thread>

#include "backend/cpu/cpu_backend.h"
#include "models/registry.h"
#include "unit/engine/requests.h"

namespace simak::test {
namespace {

std::vector<std::string> fixtures() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(SIMAK_FIXTURES "/models")) {
    names.push_back("models" / entry.path().filename());
  }
  for (const char* name :
       {"classify-lstm-pooling", "elman-none", "gru-luong-general", "lstm-bahdanau", "lstm-luong-concat"}) {
    names.push_back(std::string("recurrent/") + name);
  }
  std::ranges::sort(names);
  return names;
}

using Equivalence = testing::TestWithParam<std::string>;
INSTANTIATE_TEST_SUITE_P(, Equivalence, testing::ValuesIn(fixtures()), [](const auto& named) {
  std::string name = named.param;
  std::ranges::replace_if(name, [](char c) { return std::isalnum(c) == 0; }, '_');
  return name;
});

/// Room for the first layer's first head of each kind of attention.
std::vector<AttentionMap> maps_for(const ModelInfo& info, const Request& request) {
  const int length = static_cast<int>(request.tokens.size());
  const int most = std::max(length, static_cast<int>(request.source.size()));
  std::vector<AttentionMap> maps;
  maps.reserve(info.attention.size());
  for (const AttentionLayers& layers : info.attention) {
    maps.push_back({layers.kind, {0}, {0}, most, most, std::vector<float>(most * most)});
  }
  return maps;
}

/// Pages hold 32 tokens, the fixtures' windows are shorter than 64, and their RoPE thresholds are at 48.
std::vector<Request> workload(const ModelInfo& info) {
  std::vector<Request> requests;
  const auto add = [&](Kind kind, int length, int shared, int new_tokens, int source) {
    requests.push_back({kind, random_tokens(length, info.vocabulary, requests.size(), shared), new_tokens});
    if (info.has_state()) requests.back().beams = 6;  // Only a fork makes a recurrent decoder need more pages.
    if (info.family == Family::encoder_decoder)
      requests.back().source = random_tokens(source, info.source_vocabulary, source);
  };
  if (info.task == Task::next_token) {
    // These start on one page each, and then all need more.
    add(Kind::sampled, 30, 0, 22, 1);
    add(Kind::beams, 29, 0, 6, 9);
    add(Kind::beams, 31, 0, 4, 32);
    add(Kind::greedy, 32, 32, 3, 20);
    // These share a page less a token, a page, and a page and a token. The last has another source.
    add(Kind::greedy, 40, 31, 3, 20);
    add(Kind::beams, 46, 32, 6, 20);
    add(Kind::sampled, 40, 33, 3, 20);
    add(Kind::greedy, 66, 66, 3, 65);
    add(Kind::score, 70, 66, 0, 33);
  }
  if (info.family != Family::encoder_decoder) {
    add(Kind::all_rows, 2, 2, 0, 0);
    add(Kind::all_rows, 2, 2, 0, 0);
    add(Kind::all_rows, 60, 40, 0, 0);
    add(Kind::last_row, 45, 40, 0, 0);
  }
  // The last is made twice: its attention is captured the second time.
  requests.push_back(requests.back());
  requests.back().maps = maps_for(info, requests.back());
  return requests;
}

/// The least memory, within a tenth, that takes each of the requests.
std::size_t tightest_cache(const Model& model, Backend& ops, const std::vector<Request>& requests) {
  std::size_t bytes = 256;
  for (const Request& request : requests) {
    const auto job = request.job();
    const int needed = std::max(job->search->length(), job->search->max_length() - 1);
    for (;; bytes += bytes / 10) {
      const KvCache cache(model.info, ops, {.kv_bytes = bytes});
      if (cache.longest(CacheKind::self, job->search->max_width()) >= needed &&
          cache.longest(CacheKind::cross, 1) >= std::ssize(job->source)) {
        break;
      }
    }
  }
  return bytes;
}

void compare(const std::filesystem::path& folder, Precision precision) {
  const auto ops = cpu::make_backend(cpu::best_kernels(""), precision, 1);
  const Options options{.precision = precision, .kv_int8 = precision == Precision::int4, .cache_weights = false};
  const auto model = load_model(folder, *ops, options);
  std::vector<Request> requests = workload(model->info);
  const bool decodes = model->info.task == Task::next_token;

  std::vector<Trace> alone;
  Trace captured;
  Scheduler cold(*model, *ops, {.reuse_prefixes = false});
  for (const Request& request : requests) {
    const auto job = run_together(cold, {request})[0];
    alone.push_back(trace_of(*job));
    ASSERT_FALSE(alone.back().empty());
    captured = captured_by(*job);
  }
  EXPECT_TRUE(alone.back() == alone[alone.size() - 2]) << "capture changes the result";
  EXPECT_EQ(std::ranges::any_of(captured, [](int bits) { return bits != 0; }), !model->info.attention.empty());
  // Returns how many tokens were found in the cache.
  const auto expect_the_same = [&](Scheduler& scheduler, const char* how) {
    int cached = 0;
    for (int i = 0; const auto& job : run_together(scheduler, requests)) {
      EXPECT_TRUE(trace_of(*job) == alone[i]) << "request " << i << ", " << how;
      EXPECT_TRUE(job->maps.empty() || captured_by(*job) == captured) << "the maps, " << how;
      cached += job->cached_tokens;
      ++i;
    }
    EXPECT_EQ(scheduler.statistics().pages, 0) << how;
    return cached;
  };
  EXPECT_EQ(expect_the_same(cold, "batched"), 0);

  Scheduler warm(*model, *ops, {.step_tokens = 13});
  const int from_neighbours = expect_the_same(warm, "chunked");
  if (decodes) {
    EXPECT_EQ(expect_the_same(warm, "cached") > from_neighbours, !model->info.has_state());
    for (const bool reuse : {false, true}) {
      Scheduler tight(*model, *ops, {.kv_bytes = tightest_cache(*model, *ops, requests), .reuse_prefixes = reuse});
      expect_the_same(tight, "preempted");
      EXPECT_GT(tight.statistics().preemptions, 0);
    }
  }

  for (const int threads : {2, static_cast<int>(std::thread::hardware_concurrency()) + 9}) {
    const auto shared = cpu::make_backend(cpu::best_kernels(""), precision, threads);
    const auto same_model = load_model(folder, *shared, options);
    Scheduler threaded(*same_model, *shared, {});
    expect_the_same(threaded, threads == 2 ? "on two threads" : "on more threads than cores");
  }
  if (!decodes) return;

  // What is looked up in random text is mostly wrong, and the model is right about itself.
  for (Request& request : requests) request.speculate = true;
  Statistics counts;
  for (const Model* draft : {static_cast<Model*>(nullptr), model.get()}) {
    if (draft != nullptr && model->info.has_state()) continue;
    Scheduler drafting(*model, *ops, {}, 1, {draft, ops.get(), false});
    expect_the_same(drafting, draft == nullptr ? "with look-ups" : "with a draft model");
    if (draft == nullptr) expect_the_same(drafting, "with remembered outputs");
    counts.drafted_tokens += drafting.statistics().drafted_tokens;
    counts.accepted_tokens += drafting.statistics().accepted_tokens;
  }
  EXPECT_EQ(counts.accepted_tokens > 0, !model->info.has_state());
  EXPECT_EQ(counts.drafted_tokens > counts.accepted_tokens, !model->info.has_state());
}

TEST_P(Equivalence, ARequestGetsTheSameBitsHoweverItIsRun) {
  for (const Precision precision : {Precision::f32, Precision::bf16, Precision::int8, Precision::int4}) {
    // Precision is the backend's business alone, so one model of each family is enough for all but one.
    const std::filesystem::path folder = std::filesystem::path(SIMAK_FIXTURES) / GetParam();
    const std::string name = folder.filename();
    if (precision != Precision::bf16 && name != "llama" && name != "bert" && name != "t5") continue;
    SCOPED_TRACE(name_of(precision));
    compare(folder, precision);
  }
}

}  // namespace
}  // namespace simak::test
