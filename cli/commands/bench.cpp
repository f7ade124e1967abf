#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "commands.h"
#include "reply.h"
#include "settings.h"
#include "terminal.h"

namespace simak::cli {
namespace {

struct Workload {
  std::optional<int> prompt_tokens;
  int new_tokens = 32;
  int batch = 16;
  int rounds = 3;
};

struct Row {
  const char* name;
  std::string detail;
  double rate = 0;
  const char* unit = "tokens/s";
  double share = 0;
  const char* limit = nullptr;  ///< What `share` is a share of, if there is one.
};

/// Times requests on random token ids: speed does not depend on what they are.
class Stopwatch {
 public:
  Stopwatch(Engine& engine, int rounds)
      : engine_(engine), rounds_(rounds), token_(0, engine.describe().vocabulary - 1) {}

  double generate(int sequences, int prompt_tokens, int new_tokens) {
    return median_seconds(sequences, [&] {
      return engine_.generate({.prompt = tokens(prompt_tokens),
                               .max_tokens = new_tokens,
                               .min_tokens = new_tokens,
                               .temperature = 0.0F,
                               .repetition_penalty = 1.0F,
                               .no_repeat_ngram = 0,
                               .beams = 1,
                               .speculate = false});
    });
  }

  double embed(int sentences, int length) {
    return median_seconds(sentences, [&] { return engine_.embed({.text = tokens(length)}); });
  }

 private:
  std::vector<Token> tokens(int count) {
    std::vector<Token> ids(static_cast<std::size_t>(count));
    for (Token& id : ids) id = token_(random_);
    return ids;
  }

  template <class Submit>
  double median_seconds(int requests, const Submit& submit) {
    std::vector<double> times;
    for (int round = 0; round < rounds_; ++round) {
      if (progress_.due()) progress_.draw({}, fmt::format("measuring, {:.0f} s", progress_.seconds()));
      std::vector<decltype(submit())> pending;
      pending.reserve(static_cast<std::size_t>(requests));
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < requests; ++i) pending.push_back(submit());
      for (auto& result : pending) result.get();
      times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  Engine& engine_;
  int rounds_;
  std::minstd_rand random_;
  std::uniform_int_distribution<Token> token_;
  Progress progress_;
};

std::vector<Row> measure_encoder(Engine& engine, const Workload& work) {
  const int length = work.prompt_tokens.value_or(std::min(32, engine.describe().context.value_or(32)));
  const int many = 16 * work.batch;
  Stopwatch watch(engine, work.rounds);
  watch.embed(1, length);  // Warms up.
  return {
      {"embed_lone", fmt::format("1 x {} tokens", length), 1 / watch.embed(1, length), "sentences/s"},
      {"embed_batch", fmt::format("{} x {} tokens", many, length), many / watch.embed(many, length), "sentences/s"}};
}

std::vector<Row> measure_generator(Engine& engine, const Workload& work, const MachineLimits& limits) {
  const Description model = engine.describe();
  const int context = model.context.value_or(std::numeric_limits<int>::max());
  const int long_prompt = work.prompt_tokens.value_or(std::min(512, context - 1));
  const int short_prompt = std::clamp(context / 4, 1, 8);
  const int steps = std::min(work.new_tokens, context - short_prompt - 1);
  Stopwatch watch(engine, work.rounds);
  watch.generate(1, short_prompt, 1);  // Warms up.
  // The time for one token is taken off, and the prompts' time with it, unless a busy machine has made it the longer.
  const auto decode = [&](const char* name, int sequences) {
    const double first = watch.generate(sequences, short_prompt, 1);
    const double all = watch.generate(sequences, short_prompt, 1 + steps);
    return Row{name, fmt::format("{} x {} tokens", sequences, steps),
               sequences * steps / (all > first ? all - first : all)};
  };
  Row lone = decode("decode_lone", 1);
  Row batched = decode("decode_batch", work.batch);
  Row prefill{"prefill", fmt::format("1 x {} tokens", long_prompt), long_prompt / watch.generate(1, long_prompt, 1)};

  // Only here does a token pass through all of the weights, bar the embedding table.
  if (model.family == Family::decoder_only) {
    const auto bytes = static_cast<double>(model.weight_bytes);
    const double flops = 2 * static_cast<double>(model.weights);
    lone.share = lone.rate * bytes / limits.read_bytes_per_second;
    lone.limit = "bandwidth";
    for (Row* row : {&prefill, &batched}) {
      row->share = row->rate * flops / limits.matrix_flops;
      row->limit = "matrix peak";
    }
  }
  return {prefill, lone, batched};
}

void write(Reply& reply, const Description& model, Precision precision, const MachineLimits& limits,
           const std::vector<Row>& rows) {
  const std::string_view precision_name = name_of(precision);
  reply.field("architecture", model.architecture).field("weight_bytes", model.weight_bytes);
  reply.field("precision", precision_name).field("device", model.device).field("threads", model.threads);
  reply.field("read_bytes_per_second", limits.read_bytes_per_second).field("matrix_flops", limits.matrix_flops);
  reply.text(fmt::format("{:<14}{}, {:.0f} MB in {}\n", "model", model.architecture,
                         static_cast<double>(model.weight_bytes) / 1e6, precision_name));
  reply.text(fmt::format("{:<14}{}, {} threads: bandwidth {:.1f} GB/s, matrix peak {:.0f} GFLOP/s\n", "machine",
                         model.device, model.threads, limits.read_bytes_per_second / 1e9, limits.matrix_flops / 1e9));
  for (const Row& row : rows) {
    reply.field(row.name, [&](JsonWriter& object) {
      object.field("workload", row.detail).field("rate", row.rate).field("unit", row.unit);
      if (row.limit != nullptr) object.field("share", row.share).field("limit", row.limit);
    });
    reply.text(fmt::format("\n{:<14}{:<18}{:>10.1f} {}", row.name, row.detail, row.rate, row.unit));
    if (row.limit != nullptr) reply.text(fmt::format("  at most {:.0f}% of {}", 100 * row.share, row.limit));
  }
  reply.close();
}

}  // namespace

int run_bench(Arguments& arguments) {
  Settings settings;
  Workload work;
  add_model(arguments, settings);
  add_output(arguments, settings);
  add_engine(arguments, settings);
  arguments.group("WORKLOAD");
  arguments.number<int>("--prompt-tokens", work.prompt_tokens, {1, 1 << 19}, "Default: 512, or 32 for an encoder");
  arguments.number<int>("--max-tokens", work.new_tokens, {1, 1 << 19}, "Decode steps (default: 32)");
  arguments.number<int>("--batch", work.batch, {1, 1024}, "Sequences at once (default: 16); encoders get 16 times it");
  arguments.number<int>("--rounds", work.rounds, {1}, "Runs to take the median of (default: 3)");
  arguments.parse();
  settings.engine.reuse_prefixes = false;

  Output output(settings.io.output);
  Engine engine = open_engine(settings);
  const Description model = engine.describe();
  const bool generates = std::ranges::contains(model.tasks, "generate");
  if (!generates) engine.require("embed");
  const MachineLimits limits = engine.measure_limits();
  const std::vector<Row> rows = generates ? measure_generator(engine, work, limits) : measure_encoder(engine, work);
  Reply reply(output.buffer(), settings.io.json, nullptr, false);
  write(reply, model, settings.engine.precision, limits, rows);
  output.commit();
  return 0;
}

}  // namespace simak::cli
