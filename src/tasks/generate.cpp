#include <utility>

#include "tasks/generation_settings.h"
#include "tasks/inputs.h"
#include "tasks/pending.h"
#include "tasks/prompt.h"
#include "tasks/tasks.h"
#include "tasks/translation.h"
#include "text/detokenizer.h"

namespace simak::tasks {
namespace {

/// A generation's text. The engine's thread writes it, under the job's lock, and never waits for the reader.
struct Transcript {
  Transcript(std::shared_ptr<const text::Tokenizer> owner, const Tokens& context, std::vector<std::string> stops)
      : tokenizer(std::move(owner)), detokenizer(*tokenizer, context, std::move(stops)) {}

  /// Takes whole tokens at once, as a beam search gives them.
  void add_all(std::span<const Token> tokens, const Rules& rules) {
    for (const Token token : tokens) text += piece_of(token, rules);
  }
  /// An end token is no part of the text, even if the tokenizer does not call it special.
  std::string piece_of(Token token, const Rules& rules) { return rules.is_end(token) ? "" : detokenizer.push(token); }

  std::shared_ptr<const text::Tokenizer> tokenizer;
  text::Detokenizer detokenizer;
  std::string text;
};

class Streamed final : public AfterJobs<Generation, Stream::Source> {
 public:
  Streamed(Jobs jobs, std::function<Generation()> finish, std::shared_ptr<Job> job,
           std::shared_ptr<Transcript> transcript)
      : AfterJobs(std::move(jobs), std::move(finish)), job_(std::move(job)), transcript_(std::move(transcript)) {}

  std::optional<std::string> next(std::chrono::milliseconds timeout) override {
    std::string piece;
    const auto take = [&](const std::string& text) {
      piece += text.substr(read_);
      read_ = text.size();
      return !piece.empty();
    };
    if (!job_->wait(timeout, [&] { return take(transcript_->text); })) return piece;
    if (take(result().text)) return piece;
    return std::nullopt;
  }

  Generation get() override { return result(); }

 private:
  const Generation& result() {
    if (!result_) result_ = AfterJobs::get();
    return *result_;
  }

  std::shared_ptr<Job> job_;
  std::shared_ptr<Transcript> transcript_;
  std::size_t read_ = 0;
  std::optional<Generation> result_;
};

std::shared_ptr<Generator> make_search(Tokens start, const GenerationSettings& settings, Job& job,
                                       const std::shared_ptr<Transcript>& transcript) {
  if (settings.beams.width == 1) {
    return std::make_shared<Sampler>(std::move(start), settings.rules,
                                     [&job, transcript](Token token, const Rules& rules) {
                                       const std::string piece = transcript->piece_of(token, rules);
                                       if (!piece.empty()) job.update([&] { transcript->text += piece; });
                                       return transcript->detokenizer.stopped();
                                     });
  }
  BeamOptions beams = settings.beams;
  if (!settings.stops.empty()) {
    beams.stops = [blank = *transcript](std::span<const Token> tokens, const Rules& rules) {
      Transcript trial = blank;
      trial.add_all(tokens, rules);
      return trial.detokenizer.stopped();
    };
  }
  return std::make_shared<BeamSearch>(std::move(start), settings.rules, std::move(beams));
}

FinishReason finish_reason(const Generator& search, const Transcript& transcript, FinishReason at_max_length) {
  const Rules& rules = search.rules();
  const bool is_full = rules.prompt_length + std::ssize(search.generated) >= rules.max_length;
  if (transcript.detokenizer.stopped()) return FinishReason::stop;
  // An end token that the limit forced is not the model's own.
  return rules.is_end(search.generated.back()) && !(is_full && !rules.forced_last.empty()) ? FinishReason::end
                                                                                           : at_max_length;
}

}  // namespace

Stream generate(const Loaded& model, const GenerateRequest& request) {
  model.require("generate");
  const Translation translation(model, request.languages);
  const auto job = std::make_shared<Job>();
  const text::Encoding prompt = encode_prompt(model, request);
  const bool has_encoder = model.info().family == Family::encoder_decoder;
  if (has_encoder) job->source = prompt.ids;
  const Tokens start = has_encoder ? Tokens{translation.start()} : prompt.ids;

  GenerationSettings settings(model, request, static_cast<int>(start.size()));
  if (const auto language = translation.forced()) settings.rules.forced_second = {*language};
  if (settings.rules.no_source_ngram > 0) settings.rules.source = prompt.ids;
  // A reply is a text of its own; a continuation joins its prompt.
  const Tokens context = has_encoder || is_chat(model, request) ? Tokens() : start;
  const auto transcript = std::make_shared<Transcript>(model.tokenizer, context, settings.stops);
  const std::shared_ptr<Generator> search = make_search(start, settings, *job, transcript);
  job->search = search;

  Jobs jobs;
  jobs.submit(model, job);
  const auto finish = [job, search, transcript, usage = usage_of(prompt), at_max_length = settings.at_max_length] {
    if (search->score) transcript->add_all(search->generated, search->rules());
    const std::string text = transcript->text + transcript->detokenizer.finish();
    const auto since_submitted = [&](Job::Clock::time_point time) {
      return std::chrono::duration<double>(time - job->submitted).count();
    };
    Generation result{.text = text,
                      .token_ids = search->generated,
                      .finish_reason = finish_reason(*search, *transcript, at_max_length),
                      .score = search->score,
                      .usage = usage,
                      .timings = {since_submitted(job->first_result), since_submitted(job->ended)}};
    result.usage.completion_tokens = static_cast<int>(result.token_ids.size());
    return result;
  };
  return Stream(std::make_unique<Streamed>(std::move(jobs), finish, job, transcript));
}

}  // namespace simak::tasks
