#include <utility>

#include "tasks/generation_settings.h"
#include "tasks/inputs.h"
#include "tasks/pending.h"
#include "tasks/prompt.h"
#include "tasks/reply_format.h"
#include "tasks/tasks.h"
#include "tasks/transcript.h"
#include "tasks/translation.h"

namespace simak::tasks {
namespace {

/// The engine's thread writes it until the job has ended, and never waits for the reader.
struct Writing {
  Transcript transcript;
  Delta unread;  // Under the job's lock, as is `tokens`.
  int tokens = 0;
};

std::shared_ptr<Generator> make_search(Tokens start, GenerationSettings settings, Job& job,
                                       const std::shared_ptr<Writing>& writing) {
  if (settings.beams.width == 1) {
    return std::make_shared<Sampler>(std::move(start), std::move(settings.rules),
                                     [&job, writing](const ScoredToken& token, const Rules& rules) {
                                       const Delta delta = writing->transcript.add(token, rules);
                                       job.update([&] {
                                         text::append(writing->unread, delta);
                                         ++writing->tokens;
                                       });
                                       return writing->transcript.has_stopped();
                                     });
  }
  if (writing->transcript.may_stop()) settings.beams.stops = BeamTranscripts(writing->transcript);
  return std::make_shared<BeamSearch>(std::move(start), std::move(settings.rules), std::move(settings.beams));
}

class Streamed final : public Stream::Source {
 public:
  Streamed(const Loaded& model, const GenerateRequest& request) {
    const Translation translation(model, request.languages);
    const text::Encoding prompt = encode_prompt(model, request);
    const bool has_encoder = model.info().family == Family::encoder_decoder;
    if (has_encoder) job_->source = prompt.ids;
    const Tokens start = has_encoder ? Tokens{translation.start()} : prompt.ids;

    GenerationSettings settings(model, request, static_cast<int>(start.size()));
    if (const auto language = translation.forced()) settings.rules.forced_second = {*language};
    if (settings.rules.no_source_ngram > 0) settings.rules.source = prompt.ids;
    const auto [format, matcher] = plan_reply(model, request, start, settings.rules.end_tokens);
    settings.rules.schema = matcher;
    at_max_length_ = settings.at_max_length;
    usage_ = usage_of(prompt);

    // A reply is a text of its own; a continuation joins its prompt.
    const Tokens context = has_encoder || is_chat(model, request) ? Tokens() : start;
    writing_ = std::make_shared<Writing>(Writing{{model, context, std::move(settings.stops), format}});
    job_->search = search_ = make_search(start, std::move(settings), *job_, writing_);
    job_->speculate = request.speculate;
    jobs_.submit(model, job_);
  }

  bool wait(std::chrono::milliseconds timeout) override { return jobs_.wait(timeout); }

  std::optional<Delta> next(std::chrono::milliseconds timeout) override {
    Delta delta;
    const auto take = [&] {
      text::append(delta, std::exchange(writing_->unread, {}));
      return !delta.empty();
    };
    const bool has_ended = job_->wait(timeout, take);
    if (has_ended) {
      finish();
      take();
    }
    text::append(read_, delta);
    return has_ended && delta.empty() ? std::nullopt : std::optional(std::move(delta));
  }

  Usage usage() override {
    Usage usage = usage_;
    job_->update([&] { usage.completion_tokens = writing_->tokens; });
    return usage;
  }

  Generation get() override {
    finish();
    Delta all = read_;
    text::append(all, writing_->unread);
    const auto since_submitted = [&](Job::Clock::time_point time) {
      return std::chrono::duration<double>(time - job_->submitted).count();
    };
    Generation result{.text = std::move(all.text),
                      .reasoning = std::move(all.reasoning),
                      .logprobs = std::move(all.logprobs),
                      .token_ids = search_->generated,
                      .finish_reason = finish_reason(),
                      .score = search_->score,
                      .usage = usage_,
                      .timings = {since_submitted(job_->first_result), since_submitted(job_->ended),
                                  job_->drafted_tokens, job_->accepted_tokens}};
    for (CallDelta& call : all.tool_calls)
      result.tool_calls.push_back({"", std::move(call.name), std::move(call.arguments)});
    result.usage.completion_tokens = static_cast<int>(result.token_ids.size());
    return result;
  }

 private:
  /// Waits for the end, and throws the job's error.
  void finish() {
    usage_.cached_tokens = jobs_.join();
    if (std::exchange(is_finished_, true)) return;
    Transcript& transcript = writing_->transcript;
    if (search_->score) text::append(writing_->unread, transcript.add_all(search_->generated, search_->rules()));
    text::append(writing_->unread, transcript.finish());
  }

  [[nodiscard]] FinishReason finish_reason() const {
    if (writing_->transcript.made_its_call()) return FinishReason::end;
    if (writing_->transcript.met_stop_string()) return FinishReason::stop;
    const Rules& rules = search_->rules();
    const bool is_full = rules.prompt_length + std::ssize(search_->generated) >= rules.max_length;
    // An end token that the limit forced is not the model's own.
    const bool has_ended = rules.is_end(search_->generated.back()) && !(is_full && !rules.forced_last.empty());
    return has_ended ? FinishReason::end : at_max_length_;
  }

  std::shared_ptr<Job> job_ = std::make_shared<Job>();
  std::shared_ptr<Writing> writing_;
  std::shared_ptr<Generator> search_;
  Jobs jobs_;
  Usage usage_;
  FinishReason at_max_length_;
  Delta read_;
  bool is_finished_ = false;
};

}  // namespace

Stream generate(const Loaded& model, const GenerateRequest& request) {
  model.require("generate");
  return Stream(std::make_unique<Streamed>(model, request));
}

}  // namespace simak::tasks
