#include "tasks/transcript.h"

#include <algorithm>
#include <utility>

#include "tasks/reply_format.h"

namespace simak::tasks {

Transcript::Transcript(const Loaded& model, const Tokens& context, std::vector<std::string> stops,
                       const text::ReplyFormat& format)
    : may_stop_(!stops.empty() || format.one_call),
      tokenizer_(model.tokenizer),
      detokenizer_(*tokenizer_, context, std::move(stops)),
      parser_(format) {
  if (format.reasoning != text::Reasoning::none || format.calls != text::CallFormat::none)
    markers_ = special_markers(model);
}

Delta Transcript::add(const ScoredToken& token, const Rules& rules) {
  Delta delta;
  if (rules.top_logprobs) delta.logprobs.push_back(token);
  // An end token is no part of the text, even if the tokenizer does not call it special.
  if (rules.is_end(token.token)) return delta;
  const auto marker = std::ranges::find(markers_, token.token, &std::pair<Token, std::string>::first);
  parser_.push(marker == markers_.end() ? detokenizer_.push(token.token) : detokenizer_.finish() + marker->second,
               delta);
  made_its_call_ = parser_.is_done();
  return delta;
}

Delta Transcript::add_all(std::span<const Token> tokens, const Rules& rules) {
  Delta all;
  for (const Token token : tokens) text::append(all, add({{token}}, rules));
  return all;
}

Delta Transcript::finish() {
  Delta delta;
  parser_.push(detokenizer_.finish(), delta);
  parser_.finish(delta);
  return delta;
}

bool BeamTranscripts::operator()(std::span<const Token> tokens, const Rules& rules) {
  if (tokens.size() > children_.begin()->first.size()) parents_ = std::exchange(children_, {});
  Tokens beam(tokens.begin(), tokens.end() - 1);
  Transcript transcript = parents_.at(beam);
  transcript.add({{tokens.back()}}, rules);
  beam.push_back(tokens.back());
  return children_.emplace(std::move(beam), std::move(transcript)).first->second.has_stopped();
}

}  // namespace simak::tasks
