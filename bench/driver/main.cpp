// Answers each JSON request on standard input with the seconds that it took. worker.py describes the messages.

#include <iostream>
#include <map>

#include "base/fail.h"
#include "driver.h"

namespace simak::bench {
namespace {

using Texts = std::vector<std::string>;

/// Submits every input and then waits for them all, as a client with a batch does, or else waits for each.
template <class Inputs, class Submit>
auto run_all(const Inputs& inputs, const Submit& submit, bool one_by_one = false) {
  std::vector<decltype(submit(inputs.front()))> pending;
  std::vector<decltype(pending.front().get())> results;
  const double seconds = seconds_for([&] {
    for (const auto& input : inputs) {
      if (one_by_one) {
        results.push_back(submit(input).get());
      } else {
        pending.push_back(submit(input));
      }
    }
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
  const auto [seconds, results] = run_all(request.at("texts").get<Texts>(), submit, request.value("one by one", false));
  return {{"seconds", seconds}, {"sample", sample(results.front())}};
}

/// A greedy reply that ends where the model ends it. Its prompt's pass is left out.
Json time_reply(Engine& engine, const Json& request) {
  const Generation reply = engine
                               .generate({.prompt = request.at("prompts").front().get<std::vector<Token>>(),
                                          .max_tokens = request.at("steps").get<int>() + 1,
                                          .temperature = 0.0F,
                                          .speculate = request.value("speculate", true)})
                               .get();
  return {{"seconds", reply.timings.total - reply.timings.first_token},
          {"amount", reply.token_ids.size() - 1},
          {"sample", reply.token_ids}};
}

/// Prefills the prompts, and then takes `steps` greedy steps. If there are any, only they are timed.
Json time_decoder(Engine& engine, const Json& request) {
  if (request.value("natural", false)) return time_reply(engine, request);
  const int steps = request.at("steps");
  const auto prompts = request.at("prompts").get<Prompts>();
  const auto [seconds, results] =
      run_all(prompts, [&](const std::vector<Token>& prompt) { return engine.generate(greedy(prompt, steps + 1)); });
  // The last to begin has the others beside it, and no prefill.
  const Timings last = results.back().timings;
  return {{"seconds", steps > 0 ? last.total - last.first_token : seconds}, {"sample", results.front().token_ids}};
}

/// Decoding with no KV cache: each token takes a pass over all those before it.
Json time_recomputing(Engine& engine, const Json& request) {
  std::vector<Token> tokens = request.at("prompts").front();
  return {{"seconds", seconds_for([&] {
             for (int step = 0; step < request.at("steps"); ++step)
               tokens.push_back(engine.generate(greedy(tokens, 1)).get().token_ids.front());
           })}};
}

Json time_recurrent(Engine& engine, const Json& request) {
  const int tokens = request.at("max_tokens");
  const auto [seconds, results] = run_all(request.at("prompts").get<Prompts>(), [&](const std::vector<Token>& source) {
    return engine.generate(greedy(source, tokens));
  });
  return {{"seconds", seconds}, {"sample", results.front().token_ids}};
}

Json time_generate(Engine& engine, const Json& request) {
  const int most = request.at("max_tokens");
  const int beams = request.at("beams");
  const auto submit = [&](const std::string& text) {
    return engine.generate({.prompt = text, .max_tokens = most, .temperature = 0.0F, .beams = beams});
  };
  const auto [seconds, results] = run_all(request.at("texts").get<Texts>(), submit, request.value("one by one", false));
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

Json time_engine(Engine& engine, const std::string& task, const Json& request) {
  using Text = const std::string&;
  const std::string query = request.value("query", "");
  const Texts labels = request.value("labels", Texts{});
  if (task == "decoder") return time_decoder(engine, request);
  if (task == "recompute") return time_recomputing(engine, request);
  if (task == "recurrent") return time_recurrent(engine, request);
  if (task == "clients") return time_clients(engine, request);
  if (task == "stall") return time_stall(engine, request);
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
  if (task != "limits") fail(ErrorCode::bad_request, "there is no task '{}'", task);
  const MachineLimits limits = engine.measure_limits();
  return {{"bytes", limits.read_bytes_per_second}, {"operations", limits.matrix_flops}};
}

/// Models stay loaded until a request wants other options.
class Engines {
 public:
  Engine& operator[](const Json& request) {
    const std::map<std::string, Precision> precisions{
        {"bf16", Precision::bf16}, {"int8", Precision::int8}, {"int4", Precision::int4}};
    // Every round has the same inputs, which the prefix cache would answer. A row may use it if it times no prefill.
    const Options options{.precision = precisions.at(request.value("precision", "bf16")),
                          .threads = request.at("threads"),
                          .reuse_prefixes = request.value("reuse", false)};
    const Json key{options.precision, options.reuse_prefixes};
    if (std::exchange(key_, key) != key) engines_.clear();
    const std::string model = request.at("model");
    return engines_.try_emplace(model, model, options).first->second;
  }

 private:
  Json key_;
  std::map<std::string, Engine> engines_;
};

Json reply_to(const Json& request, Engines& engines) {
  const std::string task = request.at("task");
  if (task == "about") return {{"about", fmt::format("simak {} on {}", version(), kernels().isa)}};
  if (task == "attention") return time_attention(request);
  if (task == "tokenize") return time_tokenizer(request);
  Engine& engine = engines[request];
  if (request.value("record scaling", false)) return record_scaling([&] { time_engine(engine, task, request); });
  return time_engine(engine, task, request);
}

}  // namespace
}  // namespace simak::bench

int main() {  // NOLINT(bugprone-exception-escape)
  simak::bench::Engines engines;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << simak::bench::reply_to(nlohmann::json::parse(line), engines) << '\n' << std::flush;
    } catch (const std::exception& error) {
      std::cout << nlohmann::json{{"error", error.what()}} << '\n' << std::flush;
    }
  }
}
