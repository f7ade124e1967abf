#include <numeric>
#include <semaphore>

#include "engine/open.h"
#include "simak/engine.h"
#include "support/fake_model.h"
#include "tasks/tasks.h"
#include "unit/text/small_tokenizers.h"

namespace simak::test {
namespace {

using Pieces = std::vector<std::string>;
constexpr const char* kLlama = SIMAK_FIXTURES "/models/llama";

/// The real path from a request to its text, over a model that writes `script` and a tokenizer of bytes.
class Scripted : public testing::Test {
 protected:
  void SetUp() override { open({}); }

  void open(const Options& options, std::optional<int> context = {}) {
    auto model = std::make_unique<FakeModel>(Family::decoder_only, std::vector<CacheGroup>{{CacheKind::self, causal()}},
                                             kEnd + 1);
    model->info.context = context;
    model->edit = [this](int position, Token /*token*/, float* row) {
      if (position < std::ssize(script)) row[script[position]] = 100;
    };
    model->on_pass = [this](const Batch& batch) {
      fed.append_range(batch.tokens);
      if (on_pass) on_pass();
    };
    std::vector<std::unique_ptr<Model>> models;
    models.push_back(std::move(model));
    const auto device = std::make_shared<Device>(std::make_unique<FakeBackend>(), std::move(models), options);
    loaded.runner = {device, &device->runners().front()};
    loaded.tokenizer = std::make_shared<const text::Tokenizer>(byte_level_tokenizer());
    loaded.chat_template.reset();
    folder.write("generation_config.json", R"({"eos_token_id": 260})");
    loaded.generation = Config::read(folder.path() / "generation_config.json");
  }

  /// Holds the model back so that each piece is read before the next token exists. It must join to the result's text.
  Pieces stream(const Tokens& tokens, GenerateRequest request) {
    script = tokens;
    request.prompt = "?";
    request.speculate = false;
    on_pass = [&] {
      reached.release();
      proceed.acquire();
    };
    Stream stream = tasks::generate(loaded, request);
    Pieces pieces;
    for (bool more = true; more;) {
      const bool held = reached.try_acquire_for(std::chrono::milliseconds(1));
      const std::optional<Delta> piece = stream.next({});
      if (piece && !piece->empty()) pieces.push_back(piece->text);
      if (held) proceed.release();
      more = piece.has_value();
    }
    on_pass = {};
    result = stream.get();
    EXPECT_EQ(std::accumulate(pieces.begin(), pieces.end(), std::string()), result.text);
    request.speculate = true;
    for (int run = 0; run < 2; ++run) EXPECT_EQ(tasks::generate(loaded, request).get().text, result.text);
    return pieces;
  }

  Tokens script;
  Tokens fed;
  std::function<void()> on_pass;
  std::binary_semaphore reached{0};
  std::binary_semaphore proceed{0};
  Generation result;
  TempFolder folder;
  tasks::Loaded loaded{open_runners(std::array{std::filesystem::path(kLlama)}, {.threads = 1}).front(),
                       kLlama,
                       {},
                       tasks::start_reading_text_side(kLlama)};
};

TEST_F(Scripted, ACharacterThatSpansTokensIsStreamedWhole) {
  Tokens bytes;
  for (const unsigned char byte : std::string_view("a🦔鬱b")) bytes.push_back(byte);
  bytes.push_back(kEnd);
  EXPECT_EQ(stream(bytes, {}), (Pieces{"a", "🦔", "鬱", "b"}));
  EXPECT_EQ(result.token_ids, bytes);
  EXPECT_EQ(result.finish_reason, FinishReason::end);
  EXPECT_EQ(stream(bytes, {.max_tokens = 3}), (Pieces{"a", "\uFFFD"}));
  EXPECT_EQ(result.finish_reason, FinishReason::length);
}

TEST_F(Scripted, AStopStringIsFoundInsideTokensAndNeverLeaks) {
  for (const int beams : {1, 2}) {
    const GenerateRequest request{.max_tokens = 9, .stop = {"END"}, .beams = beams};
    EXPECT_EQ(stream({kOne, kSpaceEn, kDing, kOne}, request), (beams == 1 ? Pieces{"one", " "} : Pieces{"one "}));
    EXPECT_EQ(result.finish_reason, FinishReason::stop);
    EXPECT_EQ(result.usage.completion_tokens, 3);
    EXPECT_EQ(stream({kOne, kSpaceEn, kEnd}, request), (beams == 1 ? Pieces{"one", " ", "EN"} : Pieces{"one EN"}));
    EXPECT_EQ(result.finish_reason, FinishReason::end);
  }
}

TEST_F(Scripted, DroppingAStreamEndsItsWork) {
  // Each long request needs the whole cache, so one that kept its pages would block the next for good.
  open({.kv_bytes = 5040, .step_tokens = 8});
  const GenerateRequest probe{.prompt = std::string(30, 'x'), .max_tokens = 3, .speculate = false};
  const GenerateRequest huge{.prompt = std::string(30, 'x') + "yy", .max_tokens = 5000, .min_tokens = 5000};
  const Tokens cold = tasks::generate(loaded, probe).get().token_ids;
  for (int round = 0; round < 12; ++round) {
    // In its prompt, or decoding. The second is still queued.
    GenerateRequest request = huge;
    std::get<std::string>(request.prompt)[0] = static_cast<char>('a' + round);
    int passes = 0;
    on_pass = [&] {
      if (passes++ != round) return;
      reached.release();
      proceed.acquire();
    };
    {
      const Stream running = tasks::generate(loaded, request);
      reached.acquire();
      const Stream queued = tasks::generate(loaded, request);
      fed.clear();
    }
    proceed.release();
    EXPECT_EQ(tasks::generate(loaded, probe).get().token_ids, cold);
    ASSERT_EQ(fed, (Tokens{'x', 'x', cold[0], cold[1]})) << "only the probe may run, from its cached prefix";
  }
}

TEST_F(Scripted, APromptThatFitsIsReadWholeAndOneThatDoesNotIsRefused) {
  open({.step_tokens = 16, .reuse_prefixes = false}, 64);
  script.assign(70, 'z');
  const auto padded = [](int length) { return std::string(length - 23, '.') + "The code word is otter."; };
  for (const int length : {63, 64}) {
    fed.clear();
    const Generation answer = tasks::generate(loaded, {.prompt = padded(length), .max_tokens = 10}).get();
    EXPECT_EQ(std::string(fed.begin(), fed.end()), padded(length));
    EXPECT_EQ(answer.text, "z");
    EXPECT_EQ(answer.finish_reason, FinishReason::context);
    EXPECT_EQ(answer.usage.truncated_tokens, 0);
  }
  expect_error([&] { tasks::generate(loaded, {.prompt = padded(65)}); }, ErrorCode::bad_request,
               "65 tokens, but the model takes at most 64");
  fed.clear();
  const Usage cut = tasks::generate(loaded, {.prompt = padded(65), .truncate = true, .max_tokens = 1}).get().usage;
  EXPECT_GT(cut.truncated_tokens, 0);
  EXPECT_EQ(cut.prompt_tokens + cut.truncated_tokens, 65);
  EXPECT_EQ(std::string(fed.begin(), fed.end()), padded(cut.prompt_tokens));
}

TEST(Engine, AnEncoderTakesAnInputLongerThanAStep) {
  const auto embed = [](int step_tokens, int length) {
    Engine engine(SIMAK_FIXTURES "/models/bert", {.threads = 1, .step_tokens = step_tokens});
    return engine.embed({.text = Tokens(length, 9)}).get();
  };
  EXPECT_EQ(embed(16, 300).values, embed(512, 300).values);
  EXPECT_EQ(embed(16, 300).usage.prompt_tokens, 300);
  expect_error([&] { embed(16, 331); }, ErrorCode::bad_request, "331 tokens, but the model takes at most 330");
}

TEST(Engine, InvalidUtf8IsRefusedAndTheNextRequestSucceeds) {
  Engine engine(kLlama, {.threads = 1});
  const std::string cut = "ok\xE2\x82";
  const auto refused = [](auto action) { expect_error(action, ErrorCode::bad_request, "UTF-8"); };
  refused([&] { engine.generate({.prompt = cut}); });
  refused([&] { engine.generate({.prompt = cut, .raw = true}); });
  refused([&] { engine.generate({.prompt = "ok", .system = cut}); });
  refused([&] { engine.score({.text = cut}); });
  refused([&] { engine.embed({.text = cut}); });
  EXPECT_EQ(engine.generate({.prompt = "ok", .max_tokens = 2, .min_tokens = 2}).get().token_ids.size(), 2);
}

TEST(Engine, AStopStringThatCanNeverMatchIsRefused) {
  Engine engine(kLlama, {.threads = 1});
  expect_error([&] { engine.generate({.prompt = "ok", .stop = {"\xE2\x82"}}); }, ErrorCode::bad_request, "UTF-8");
}

TEST(Engine, LogprobsAreThoseOfScoringTheSameTokens) {
  Engine engine(kLlama, {.threads = 1});
  Tokens tokens{7, 30, 51};
  const Generation written = engine
                                 .generate({.prompt = tokens,
                                            .max_tokens = 9,
                                            .min_tokens = 9,
                                            .temperature = 3,
                                            .seed = 1,
                                            .repetition_penalty = 2,
                                            .top_logprobs = 2})
                                 .get();
  tokens.append_range(written.token_ids);
  const Score scored = engine.score({.text = tokens, .top_logprobs = 2}).get();
  ASSERT_EQ(written.logprobs.size(), 9);
  for (std::size_t i = 2; const ScoredToken& each : written.logprobs) {
    EXPECT_EQ(std::pair(each.token, each.logprob), std::pair(tokens[i + 1], scored.logprobs[i]));
    EXPECT_EQ(std::pair(each.top.at(1).token, each.top.at(1).logprob),
              std::pair(scored.top_logprobs[i][1].token, scored.top_logprobs[i][1].logprob));
    ++i;
  }
}

TEST(Engine, SeparateHandlesShareNoPrefixes) {
  Engine first(kLlama, {.threads = 1});
  Engine second = first.separate();
  const auto cached = [](Engine& engine) {
    return engine.generate({.prompt = Tokens(70, 9), .max_tokens = 1}).get().usage.cached_tokens;
  };
  EXPECT_EQ(cached(first), 0);
  EXPECT_EQ(cached(second), 0);
  EXPECT_EQ(cached(first), 64);
  EXPECT_EQ(cached(second), 64);
}

TEST(Engine, ModelsThatAreOpenedTogetherDivideOneBudget) {
  const std::vector<std::string> models{kLlama, SIMAK_FIXTURES "/models/t5", SIMAK_FIXTURES "/models/bert"};
  constexpr std::size_t kBudget = 4 << 20;
  std::vector<Engine> engines = Engine::open_together(models, {.threads = 2, .kv_bytes = kBudget});
  std::size_t capacity = 0;
  for (const Engine& engine : engines) capacity += engine.statistics().kv_capacity_bytes;
  EXPECT_LE(capacity, kBudget);
  EXPECT_GT(capacity, kBudget * 0.95);

  const GenerateRequest request{.prompt = "Snow fell.", .max_tokens = 20, .temperature = 0};
  std::array streams{engines[0].generate(request), engines[1].generate(request)};
  EXPECT_EQ(engines[2].embed({"tea"}).get().values, Engine(models[2]).embed({"tea"}).get().values);
  for (const int i : {0, 1}) EXPECT_EQ(streams[i].get().token_ids, Engine(models[i]).generate(request).get().token_ids);
}

TEST(Engine, ManyThreadsMaySubmit) {
  Engine engine(kLlama, {.threads = 1});
  const GenerateRequest request{.prompt = std::string(50, 'a'), .max_tokens = 8, .temperature = 1, .seed = 3};
  const Tokens alone = engine.generate(request).get().token_ids;
  std::vector<std::jthread> clients(4);
  for (std::jthread& client : clients) {
    client = std::jthread([&] {
      for (int i = 0; i < 5; ++i) EXPECT_EQ(engine.generate(request).get().token_ids, alone);
    });
  }
}

TEST_F(Scripted, ResultsOutliveTheEngineWhichCancelsWhatIsPending) {
  script = {kOne, kEnd};
  Stream done = tasks::generate(loaded, {.prompt = "?"});
  ASSERT_TRUE(done.ready(std::chrono::hours(1)));
  Stream endless = tasks::generate(loaded, {.prompt = "?", .max_tokens = 400000, .min_tokens = 400000});
  loaded.runner.reset();
  loaded.tokenizer.reset();
  EXPECT_EQ(done.next()->text, "one");
  expect_error([&] { endless.get(); }, ErrorCode::cancelled, "cancelled");
}

}  // namespace
}  // namespace simak::test
