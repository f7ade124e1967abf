#include <cmath>

#include "batch.h"
#include "commands.h"

namespace simak::cli {
namespace {

void write(const Score& score, Reply& reply) {
  reply.numbers(std::vector{score.perplexity});
  reply.fields(score);
}

std::string summary_of(const Comparison& c) {
  return fmt::format("KL {:.3g}, top-1 agreement {:.1f}%, perplexity {:.4g} against {:.4g} ({:+.2f}%)", c.kl,
                     100 * c.top1_agreement, c.perplexity, c.reference_perplexity,
                     100 * (c.perplexity / c.reference_perplexity - 1));
}

/// Makes `all` cover the positions of `more` too.
void include(Comparison& all, const Comparison& more) {
  all.positions += more.positions;
  const double share = static_cast<double>(more.positions) / all.positions;
  const auto geometric = [&](double a, double b) { return std::pow(a, 1 - share) * std::pow(b, share); };
  all.kl = std::lerp(all.kl, more.kl, share);
  all.top1_agreement = std::lerp(all.top1_agreement, more.top1_agreement, share);
  all.perplexity = geometric(all.perplexity, more.perplexity);
  all.reference_perplexity = geometric(all.reference_perplexity, more.reference_perplexity);
}

Engine open_reference(Settings settings, Precision precision) {
  settings.engine.precision = precision;
  settings.engine.kv_int8 = false;
  return open_engine(settings);
}

}  // namespace

int run_score(Arguments& arguments) {
  Settings settings;
  std::optional<std::string> target;
  int top_logprobs = 0;
  std::optional<Precision> against;
  LanguagePair languages;
  add_common(arguments, settings);
  arguments.group("SCORING");
  arguments.text("--target", "TEXT", target, "What an encoder-decoder is scored on; the input is its source");
  arguments.number<int>("--top-logprobs", top_logprobs, {0}, "With --json, the N likeliest tokens at each position");
  arguments.choice<Precision>("--against", against, {{"f32", Precision::f32}, {"bf16", Precision::bf16}},
                              "Report how far the predictions are from those in this precision");
  add_languages(arguments, languages);
  arguments.parse();
  if (top_logprobs > 0 && !settings.io.json) throw UsageError("--top-logprobs needs --json");
  if (top_logprobs > 0 && against) throw UsageError("give --top-logprobs or --against, not both");

  Batch batch(settings, {.standard_input = Stdin::document});
  Engine engine = open_engine(settings, "score");
  std::optional<Engine> reference;
  if (against) reference = open_reference(settings, *against);
  Comparison all;
  int compared = 0;
  const int status = batch.run([&](const Record& record) {
    ScoreRequest request{record.input(), record.input("target", "target_ids"), top_logprobs, settings.truncate,
                         record.languages(languages)};
    if (target) {
      if (request.target) throw Error(ErrorCode::bad_request, "the line has a target and so has --target; keep one");
      request.target = *target;
    }
    if (!reference) return make_job(engine.score(request), write);
    return make_job(engine.compare(*reference, request), [&](const Comparison& comparison, Reply& reply) {
      reply.text(summary_of(comparison));
      reply.fields(comparison);
      include(all, comparison);
      ++compared;
    });
  });
  if (compared > 1) fmt::print(stderr, "all {} tokens: {}\n", all.positions, summary_of(all));
  return status;
}

}  // namespace simak::cli
