#include <random>

#include "support/expect.h"
#include "support/fake_model.h"
#include "unit/engine/requests.h"

namespace simak::test {
namespace {

constexpr int kVocabulary = 7;
const CacheGroup kFull{CacheKind::self, causal()};
const CacheGroup kScratch{CacheKind::scratch, bidirectional()};
const CacheGroup kCross{CacheKind::cross, bidirectional()};

CacheGroup window(int tokens) { return {CacheKind::self, causal(tokens)}; }
FakeModel decoder(std::vector<CacheGroup> groups = {kFull}) {
  return {Family::decoder_only, std::move(groups), kVocabulary};
}
Tokens prompt(int length, int seed = 0) { return random_tokens(length, kVocabulary, seed); }

/// What a request is told when nothing is cached, batched or chunked.
Trace expected(const FakeModel& model, Backend& ops, const Request& request) {
  const auto job = request.job();
  Search& search = *job->search;
  std::uint64_t source = 0;
  for (const Token token : request.source) source = model.next_state(source, token, 0);
  const Buffer hidden = ops.allocate(1, kVocabulary);
  do {
    const bool recomputes = model.info.threshold && model.info.threshold->recomputes;
    const int length = recomputes ? search.length() : static_cast<int>(request.tokens.size());
    const Positions wanted = search.wanted();
    for (int i = 0; const Tokens& tokens : search.sequences()) {
      std::uint64_t state = 0;
      for (int position = 0; position < wanted.end; ++position) {
        state = model.next_state(state ^ source, tokens[position], std::max(length, position + 1));
        if (position < wanted.first) continue;
        model.write_hidden(state, hidden.data);
        if (search.readout()) {
          search.tell_features({ops.download(hidden)});
        } else {
          search.tell(i, ops.select(hidden, std::vector{search.ask(i, position)})[0]);
        }
      }
      ++i;
    }
  } while (!search.advance().empty());
  return static_cast<Recorded&>(search).trace;
}

FakeModel model_number(int number) {
  if (number == 0) return {Family::encoder_only, {kScratch}, kVocabulary};
  if (number == 1) return {Family::encoder_decoder, {kScratch, kFull, kCross}, kVocabulary};
  if (number == 2) return decoder({window(6)});
  if (number == 3) return decoder({window(2), kFull, window(9)});
  FakeModel model = decoder({kFull, window(5)});
  if (number > 4) model.info.threshold = {14, number == 6};
  return model;
}

TEST(Scheduler, RandomTrafficGetsTheRightResultsAndEveryPageComesBack) {
  for (int number = 0; number < 7; ++number) {
    int preemptions = 0;
    int cached = 0;
    std::uint64_t drafted = 0;
    std::uint64_t accepted = 0;
    for (int seed = 0; seed < 36; ++seed) {
      SCOPED_TRACE(testing::Message() << "model " << number << ", seed " << seed);
      std::minstd_rand generator(1 + 100 * number + seed);
      const auto below = [&](int end) { return static_cast<int>(generator() % end); };
      const FakeModel model = model_number(number);
      FakeBackend ops;
      // The later seeds draft, and the last of them with a model that is wrong at some positions.
      FakeModel draft = model_number(number);
      draft.edit = [](int position, Token /*token*/, float* row) { row[0] += position % 5 == 0 ? 3 : 0; };
      FakeBackend draft_ops;
      Scheduler scheduler(model, ops,
                          {.kv_bytes = (24 + below(60)) * model.info.groups.size(),
                           .step_tokens = std::array{1, 7, 16, 64}[seed % 4],
                           .reuse_prefixes = seed % 3 != 0},
                          1, {seed >= 24 ? &draft : nullptr, &draft_ops, false});
      std::vector<Request> requests;
      Jobs jobs;
      for (int step = 0; jobs.size() < 20 || !scheduler.is_idle(); ++step) {
        ASSERT_LT(step, 20000) << "a job never ends";
        while (jobs.size() < 20 && below(3) > 0) {
          Request request{static_cast<Kind>(number == 0 ? 4 + below(2) : below(number == 1 ? 4 : 6)),
                          random_tokens(2 + below(1 + below(24)), kVocabulary, below(3), below(16)), 1 + below(28)};
          if (number == 1) request.source = random_tokens(1 + 5 * below(3), kVocabulary, below(2));
          if (below(5) == 0) request.end_tokens = {0};
          request.speculate = seed >= 12 && below(8) > 0;
          const auto job = request.job();
          if (job->search->max_length() > scheduler.longest(job->search->max_width())) continue;
          scheduler.check(*job);
          scheduler.add(job);
          requests.push_back(request);
          jobs.push_back(job);
        }
        Job* cancelled = !jobs.empty() && below(60) == 0 ? jobs[below(std::ssize(jobs))].get() : nullptr;
        if (cancelled) cancelled->cancel();
        scheduler.step();
        ASSERT_TRUE(!cancelled || cancelled->wait({}));
      }
      EXPECT_EQ(scheduler.statistics().pages, 0);
      preemptions += scheduler.statistics().preemptions;
      drafted += scheduler.statistics().drafted_tokens;
      accepted += scheduler.statistics().accepted_tokens;
      for (std::size_t i = 0; i < jobs.size(); ++i) {
        try {
          ASSERT_EQ(trace_of(*jobs[i]), expected(model, ops, requests[i])) << "job " << i;
          cached += jobs[i]->cached_tokens;
        } catch (const Error& error) {
          ASSERT_TRUE(jobs[i]->is_cancelled() && error.code() == ErrorCode::cancelled) << error.what();
        }
      }
    }
    EXPECT_TRUE(number == 0 || (preemptions > 0 && cached > 0)) << number << ' ' << preemptions << ' ' << cached;
    EXPECT_TRUE(number == 0 || (accepted > 0 && drafted > accepted)) << number << ' ' << drafted << ' ' << accepted;
  }
}

TEST(Scheduler, TheLongestJobThatIsAdmittedRunsAndOneTokenMoreIsRefused) {
  for (int number = 1; number < 7; ++number) {
    for (const Kind kind : {Kind::greedy, Kind::beams}) {
      const FakeModel model = model_number(number);
      FakeBackend ops;
      Scheduler scheduler(model, ops, {.kv_bytes = 50 * model.info.groups.size(), .step_tokens = 2000});
      const int longest = scheduler.longest(kind == Kind::beams ? 3 : 1);
      Request request{kind, prompt(5), longest - 4, number == 1 ? prompt(3) : Tokens()};
      for (const auto& job : run_together(scheduler, {request, request})) {
        EXPECT_EQ(trace_of(*job), expected(model, ops, request)) << number;
      }
      ++request.new_tokens;
      expect_error([&] { scheduler.check(*request.job()); }, ErrorCode::overloaded, std::to_string(longest + 1));
    }
  }
}

// The big job needs more than a step's budget and nearly all of the cache, and small ones never stop coming.
TEST(Scheduler, NoJobStarves) {
  for (int number = 0; number < 7; ++number) {
    const FakeModel model = model_number(number);
    FakeBackend ops;
    Scheduler scheduler(model, ops, {.kv_bytes = 60 * model.info.groups.size(), .step_tokens = 8});
    const Kind kind = number == 0 ? Kind::last_row : Kind::greedy;
    const Request small{kind, prompt(3), 6, number == 1 ? prompt(2) : Tokens()};
    const int most = std::min(scheduler.longest(1), 170);
    const auto big = Request{kind, prompt(number > 4 ? 13 : most - 9), number > 4 ? most - 13 : 9,
                             number == 1 ? prompt(most) : Tokens()}
                         .job();
    scheduler.check(*big);
    for (int step = 0; !big->wait({}); ++step) {
      ASSERT_LT(step, 300) << number;
      scheduler.add(small.job());
      if (step == 5) scheduler.add(big);
      scheduler.step();
    }
    big->join();
  }
}

TEST(Scheduler, ALongPromptGoesInChunksAndNeverStallsThoseThatDecode) {
  FakeModel model = decoder();
  FakeBackend ops;
  std::vector<int> rows;
  model.on_pass = [&](const Batch& batch) { rows.push_back(batch.rows()); };
  Scheduler scheduler(model, ops, {.step_tokens = 8});
  run_together(scheduler, {{Kind::greedy, prompt(2), 6}, {Kind::greedy, prompt(25, 1), 1}});
  EXPECT_EQ(rows, (std::vector{2 + 6, 1 + 7, 1 + 7, 1 + 5, 1, 1}));
}

TEST(Scheduler, AWindowGivesOldPagesBack) {
  const FakeModel model = decoder({window(6)});
  FakeBackend ops;
  Scheduler scheduler(model, ops, {.kv_bytes = 5 * kFakePage, .step_tokens = 8});
  const Request request{Kind::greedy, prompt(100), 100};
  const auto job = request.job();
  scheduler.check(*job);
  scheduler.add(job);
  for (int step = 0; step < 200; ++step) {
    scheduler.step();
    ASSERT_LE(scheduler.statistics().pages, 2);
  }
  EXPECT_EQ(trace_of(*job), expected(model, ops, request));
}

TEST(Scheduler, ASmallBudgetHoldsTheLongestSequenceThatItCan) {
  FakeModel model = decoder({kFull, window(32)});
  model.info.context = 100000;
  FakeBackend ops;
  const int window_pages = ceil_div(31 + 8, kFakePage) + 1;
  EXPECT_EQ(Scheduler(model, ops, {.kv_bytes = 1000, .step_tokens = 8}).longest(1), 1000 - window_pages * kFakePage);
  EXPECT_EQ(Scheduler(model, ops, {.kv_bytes = 40, .step_tokens = 8}).longest(1), 20);
}

TEST(Scheduler, IdlePagesStayBoundedWithoutABudget) {
  // Real pages of 2 MiB, of which nothing but the numbers is touched. Idle ones may add 32 MiB.
  const auto ops = cpu::make_backend(cpu::best_kernels(""), Precision::f32, 1);
  const ModelInfo info{.groups = {{CacheKind::self, causal(), {8, 8, 64}, 16}}};
  KvCache cache(info, *ops, {});
  int highest = 0;
  for (int seed = 0; seed < 100; ++seed) {
    Progress progress{.job = Request{Kind::greedy, prompt(32, seed), 1}.job(), .sequences = {cache.start({})}};
    const Chunk chunk{&progress, 0, Stage::decode, 0, 32};
    ASSERT_TRUE(cache.reserve({&chunk, 1}));
    cache.settle(chunk, true);
    highest = std::max(highest, progress.sequences[0].tables[0].pages()[0]);
  }
  EXPECT_GT(highest, 0);
  EXPECT_LE(highest, 16);
}

TEST(Scheduler, CountsAsCachedOnlyWhatWasThereBeforeTheJob) {
  const FakeModel model = decoder();
  FakeBackend ops;
  Scheduler scheduler(model, ops, {.kv_bytes = 14 * kFakePage, .step_tokens = 8});
  // The beams outgrow the cache while the second prompt is half done.
  const Request second{Kind::greedy, prompt(48, 1), 1};
  const Jobs jobs = run_together(scheduler, {{Kind::beams, prompt(2), 11}, second});
  ASSERT_GT(scheduler.statistics().preemptions, 0);
  EXPECT_EQ(jobs[1]->cached_tokens, 0);
  EXPECT_EQ(run_together(scheduler, {second})[0]->cached_tokens, 48 - kFakePage);
}

TEST(Scheduler, AFailingJobEndsNoOtherAndLeavesNothingToReuse) {
  FakeModel model = decoder();
  FakeBackend ops;
  model.edit = [](int position, Token /*token*/, float* row) { row[0] = position == 8 ? NAN : row[0]; };
  Scheduler scheduler(model, ops, {});
  const Request good{Kind::greedy, prompt(3), 4};
  const Jobs jobs = run_together(scheduler, {{Kind::greedy, prompt(9, 1), 4}, good, {Kind::all_rows, prompt(9, 1)}});
  for (const int bad : {0, 2}) expect_error([&] { trace_of(*jobs[bad]); }, ErrorCode::bad_checkpoint, "NaN");
  EXPECT_EQ(trace_of(*jobs[1]), expected(model, ops, good));
  EXPECT_EQ(run_together(scheduler, {{Kind::greedy, prompt(6, 1), 1}})[0]->cached_tokens, 0);

  model.on_pass = [](const Batch& /*batch*/) { throw Error(ErrorCode::device_failure, "lost"); };
  expect_error([&] { trace_of(*run_together(scheduler, {good})[0]); }, ErrorCode::device_failure, "lost");
  EXPECT_EQ(scheduler.statistics().pages, 0);
  model.on_pass = {};
  EXPECT_EQ(trace_of(*run_together(scheduler, {good})[0]), expected(model, ops, good));
}

TEST(Scheduler, AnExactDraftModelIsAlwaysRightAndSavesSteps) {
  for (int number = 1; number < 5; ++number) {
    for (const Kind kind : {Kind::greedy, Kind::sampled}) {
      const FakeModel model = model_number(number);
      FakeBackend ops;
      FakeBackend draft_ops;
      Scheduler scheduler(model, ops, {}, 1, {&model, &draft_ops, false});
      const Request request{kind, prompt(9), 60, number == 1 ? prompt(5) : Tokens(), {}, {}, 1, true};
      const auto job = run_together(scheduler, {request})[0];
      EXPECT_EQ(trace_of(*job), expected(model, ops, request)) << number;
      EXPECT_EQ(job->accepted_tokens, job->drafted_tokens) << number;
      EXPECT_EQ(scheduler.statistics().steps, 60 - job->accepted_tokens);
      EXPECT_GT(job->accepted_tokens, 45);
      EXPECT_EQ(scheduler.statistics().pages, 0);
    }
  }
}

TEST(Scheduler, DraftsComeOnlyFromAUsersOwnText) {
  FakeModel model = decoder();
  Tokens fed;
  model.on_pass = [&](const Batch& batch) { fed.append_range(batch.tokens); };
  // What the model reads for user 1, after another user has made the same request.
  const auto after_user = [&](std::optional<int> user, bool reuse_prefixes) {
    FakeBackend ops;
    Scheduler scheduler(model, ops, {.reuse_prefixes = reuse_prefixes}, 1, {.weighs_costs = false});
    Request request{.tokens = prompt(3), .new_tokens = 60, .speculate = true, .user = user.value_or(1)};
    if (user) run_together(scheduler, {request});
    request.user = 1;
    fed.clear();
    run_together(scheduler, {request});
    return fed;
  };
  const Tokens alone = after_user({}, true);
  EXPECT_EQ(after_user(2, true), alone);
  EXPECT_EQ(after_user(1, false), alone);
  EXPECT_LT(after_user(1, true).size(), alone.size());
}

TEST(StepCosts, FindsTheCurveThroughNoiseDriftAndStalls) {
  for (const double row : {0.0, 0.1, 0.35}) {
    const auto cost = [&](int rows) { return 1 + row * (rows - 1); };
    std::minstd_rand generator(1);
    StepCosts costs;
    int last_rows = 1;
    double last_time = 1;
    for (int step = 0; step < 400; ++step) {
      const int rows = std::array{1, 1, 2, 3, 4, 8, 16}[generator() % 7];
      const double load = (step < 200 ? 1 : 2) * (generator() % 20 == 0 ? 30 : 1);
      const double time = cost(rows) * load * (1 + 0.01 * static_cast<double>(generator() % 10));
      costs.learn(rows, last_rows, time / last_time);
      last_rows = rows;
      last_time = time;
    }
    for (const int rows : {2, 4, 16}) EXPECT_NEAR(costs.of(rows) / cost(rows), 1, 0.1) << row << ' ' << rows;
  }
}

TEST(Scheduler, RefusesWhatCannotRun) {
  FakeModel model = model_number(1);
  model.info.context = 10;
  FakeBackend ops;
  const Scheduler scheduler(model, ops, {});
  const auto refuses = [&](const Tokens& tokens, int new_tokens, const Tokens& source, std::string_view cause) {
    const auto job = Request{Kind::greedy, tokens, new_tokens, source}.job();
    expect_error([&] { scheduler.check(*job); }, ErrorCode::bad_request, cause);
  };
  refuses({}, 1, {1}, "empty");
  refuses({1}, 1, {}, "empty");
  refuses({kVocabulary}, 1, {1}, "id 7 is out of range");
  refuses({1}, 1, {-1}, "id -1 is out of range");
  refuses({1}, 11, {1}, "needs 11 positions, but the model has 10");
  refuses({1}, 1, prompt(11), "needs 11 positions, but the model has 10");
}

}  // namespace
}  // namespace simak::test
