#include "batch.h"
#include "commands.h"

namespace simak::cli {
namespace {

void write(const Score& score, Reply& reply) {
  reply.numbers(std::vector{score.perplexity});
  reply.fields(score);
}

}  // namespace

int run_score(Arguments& arguments) {
  Settings settings;
  std::optional<std::string> target;
  int top_logprobs = 0;
  LanguagePair languages;
  add_common(arguments, settings);
  arguments.group("SCORING");
  arguments.text("--target", "TEXT", target, "What an encoder-decoder is scored on; the input is its source");
  arguments.number<int>("--top-logprobs", top_logprobs, {0}, "With --json, the N likeliest tokens at each position");
  add_languages(arguments, languages);
  arguments.parse();
  if (top_logprobs > 0 && !settings.io.json) throw UsageError("--top-logprobs needs --json");

  Batch batch(settings, {.standard_input = Stdin::document});
  Engine engine = open_engine(settings, "score");
  return batch.run([&](const Record& record) {
    ScoreRequest request{record.input(), record.input("target", "target_ids"), top_logprobs, settings.truncate,
                         record.languages(languages)};
    if (target) {
      if (request.target) throw Error(ErrorCode::bad_request, "the line has a target and so has --target; keep one");
      request.target = *target;
    }
    return make_job(engine.score(request), write);
  });
}

}  // namespace simak::cli
