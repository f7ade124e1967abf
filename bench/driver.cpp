// Answers each JSON request on standard input with the seconds that it took. worker.py describes the messages.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "backend/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "simak/engine.h"

namespace simak {
namespace {

using Json = nlohmann::json;
using Texts = std::vector<std::string>;

template <class Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Submits every input and then waits for them all, as a client with a batch does.
template <class Inputs, class Submit>
auto run_all(const Inputs& inputs, const Submit& submit) {
  std::vector<decltype(submit(inputs.front()))> pending;
  std::vector<decltype(pending.front().get())> results;
  const double seconds = seconds_for([&] {
    for (const auto& input : inputs) pending.push_back(submit(input));
    for (auto& result : pending) results.push_back(result.get());
  });
  return std::pair(seconds, std::move(results));
}

Json sample(const Embedding& result) { return result.values.front(); }
Json sample(const Relevance& result) { return result.score; }
Json sample(const Classification& result) { return result.labels.front().label; }
Json sample(const Tagging& result) { return result.entities.size(); }
Json sample(const Answer& result) { return result.span.text; }
Json sample(const Filling& result) { return result.masks.front().front().token; }

template <class Submit>
Json time_texts(const Json& request, const Submit& submit) {
  const auto [seconds, results] = run_all(request.at("texts").get<Texts>(), submit);
  return {{"seconds", seconds}, {"sample", sample(results.front())}};
}

/// Prefills the prompts, and then takes `steps` greedy steps. If there are any, only they are timed.
Json time_decoder(Engine& engine, const Json& request) {
  const int steps = request.at("steps");
  const auto prompts = request.at("prompts").get<std::vector<std::vector<Token>>>();
  const auto [seconds, results] = run_all(prompts, [&](const std::vector<Token>& prompt) {
    return engine.generate({.prompt = prompt, .max_tokens = steps + 1, .min_tokens = steps + 1, .temperature = 0.0F});
  });
  // The last to begin has the others beside it, and no prefill.
  const Timings last = results.back().timings;
  return {{"seconds", steps > 0 ? last.total - last.first_token : seconds}, {"sample", results.front().token_ids}};
}

Json time_generate(Engine& engine, const Json& request) {
  const int most = request.at("max_tokens");
  const int beams = request.at("beams");
  const auto [seconds, results] = run_all(request.at("texts").get<Texts>(), [&](const std::string& text) {
    return engine.generate({.prompt = text, .max_tokens = most, .temperature = 0.0F, .beams = beams});
  });
  int tokens = 0;
  for (const Generation& result : results) tokens += result.usage.completion_tokens;
  return {{"seconds", seconds}, {"amount", tokens}, {"sample", results.front().text}};
}

Json time_tokenizer(const Json& request) {
  const Tokenizer tokenizer(request.at("model").get<std::string>());
  const auto texts = request.at("texts").get<Texts>();
  std::size_t tokens = 0;
  const double seconds = seconds_for([&] {
    for (const std::string& text : texts) tokens += tokenizer.tokenize(text).token_ids.size();
  });
  return {{"seconds", seconds}, {"sample", tokens}};
}

const cpu::Kernels& kernels() {
  const char* cap = std::getenv("SIMAK_ISA");
  return cpu::best_kernels(cap ? cap : "");
}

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
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Causal attention over one sequence, with the storing of its keys and values. `store_only` leaves attention out.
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
             store_keys();
             if (!request.value("store_only", false))
               ops->attention(*ops->plan(layout, heads), spec, q, {store.get(), 0}, y);
           })}};
}

Json time_engine(Engine& engine, const std::string& task, const Json& request) {
  using Text = const std::string&;
  const std::string query = request.value("query", "");
  const Texts labels = request.value("labels", Texts{});
  if (task == "decoder") return time_decoder(engine, request);
  if (task == "generate") return time_generate(engine, request);
  if (task == "embed") return time_texts(request, [&](Text text) { return engine.embed({text, true}); });
  if (task == "rerank") return time_texts(request, [&](Text text) { return engine.rerank({query, text}); });
  if (task == "tag") return time_texts(request, [&](Text text) { return engine.tag({text}); });
  if (task == "answer") return time_texts(request, [&](Text text) { return engine.answer({query, text}); });
  if (task == "fill") return time_texts(request, [&](Text text) { return engine.fill({text}); });
  if (task == "classify" || task == "zero_shot") {
    return time_texts(request, [&](Text text) { return engine.classify({.text = text, .labels = labels}); });
  }
  const Description model = engine.describe();
  if (task == "describe") return {{"weight_bytes", model.weight_bytes}, {"kv_bytes", model.kv_bytes_per_token}};
  if (task != "read_weights") fail(ErrorCode::bad_request, "there is no task '{}'", task);
  const double bandwidth = engine.measure_limits().read_bytes_per_second;
  return {{"seconds", static_cast<double>(model.weight_bytes) / bandwidth}, {"amount", 1}, {"sample", bandwidth}};
}

Json reply_to(const Json& request, std::map<std::string, Engine>& engines) {
  const std::string task = request.at("task");
  if (task == "about") return {{"about", fmt::format("simak {} on {}", version(), kernels().isa)}};
  if (task == "attention") return time_attention(request);
  if (task == "tokenize") return time_tokenizer(request);
  if (task == "unload") {
    engines.clear();
    return Json::object();
  }
  const std::string model = request.at("model");
  // Every round has the same inputs, which the prefix cache would answer.
  const Options options{.threads = request.at("threads"), .reuse_prefixes = false};
  return time_engine(engines.try_emplace(model, model, options).first->second, task, request);
}

}  // namespace
}  // namespace simak

int main() {  // NOLINT(bugprone-exception-escape)
  std::map<std::string, simak::Engine> engines;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << simak::reply_to(simak::Json::parse(line), engines) << '\n' << std::flush;
    } catch (const std::exception& error) {
      std::cout << simak::Json{{"error", error.what()}} << '\n' << std::flush;
    }
  }
}
