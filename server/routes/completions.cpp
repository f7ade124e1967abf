#include <algorithm>
#include <set>

#include "server/routes/choices.h"
#include "server/routes/conversation.h"
#include "server/routes/generation.h"
#include "server/routes/inputs.h"
#include "server/routes/routes.h"

namespace simak::server {
namespace {

constexpr int kDefaultTokens = 16;

std::size_t code_points(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// A choice, or the part of it that one chunk has.
struct Passage {
  void append(const Engine& engine, const std::string& more, const std::vector<ScoredToken>& scored) {
    text += more;
    for (const ScoredToken& token : scored) {
      tokens.push_back(token);
      offsets.push_back(next_offset);
      next_offset += code_points(engine.bytes_of(token.token));
    }
  }

  std::string text;
  std::vector<ScoredToken> tokens;
  std::vector<std::size_t> offsets;  ///< Where each token starts, in code points.
  std::size_t next_offset = 0;
  bool is_first_unscored = false;  ///< Nothing comes before a prompt's first token.
};

/// The likeliest tokens and the one that came, by their spelling. Of tokens that are spelt alike, the likelier stays.
void write_rivals(JsonWriter& json, const Engine& engine, const ScoredToken& token) {
  std::set<std::string> seen;
  const auto add = [&](const TokenLogprob& rival) {
    const auto [name, is_new] = seen.insert(spelling(engine.bytes_of(rival.token)));
    if (is_new) json.field(*name, finite(rival.logprob));
  };
  std::ranges::for_each(token.top, add);
  add(token);
}

void write_passage(JsonWriter& choice, const Engine& engine, const Passage& passage,
                   std::optional<std::string_view> finish) {
  choice.field("text", passage.text).field("finish_reason", finish);
  if (passage.tokens.empty()) return void(choice.field("logprobs", nullptr));
  const auto column = [&](auto cell) {
    return passage.tokens | std::views::transform([&passage, cell](const ScoredToken& token) {
             const bool is_scored = !passage.is_first_unscored || &token != passage.tokens.data();
             return is_scored ? std::optional(cell(token)) : std::nullopt;
           });
  };
  const auto spelt = [&](const ScoredToken& token) { return spelling(engine.bytes_of(token.token)); };
  const auto rivals = [&engine](const ScoredToken& token) {
    return [&engine, &token](JsonWriter& json) { write_rivals(json, engine, token); };
  };
  choice.field("logprobs", [&](JsonWriter& json) {
    json.field("tokens", passage.tokens | std::views::transform(spelt)).field("text_offset", passage.offsets);
    json.field("token_logprobs", column([](const ScoredToken& token) { return finite(token.logprob); }));
    json.field("top_logprobs", column(rivals));
  });
}

/// A prompt, as the start of its choices.
class Echo {
 public:
  /// `top` is the number of rivals, if log-probabilities are wanted.
  Echo(Engine& engine, const Input& prompt, std::optional<int> top) {
    std::vector<ScoredToken> tokens;
    const auto* text = std::get_if<std::string>(&prompt);
    const Tokenization split =
        text != nullptr ? engine.tokenize(*text) : Tokenization{std::get<std::vector<Token>>(prompt)};
    usage.prompt_tokens = static_cast<int>(split.token_ids.size());
    if (top && split.token_ids.size() > 1) score_ = engine.score({.text = split.token_ids, .top_logprobs = *top});
    for (const Token id : split.token_ids) {
      if (top) tokens.push_back({{id}});
    }
    passage_.append(engine, text != nullptr ? *text : engine.decode(split.token_ids), tokens);
    for (std::size_t at = 0; at < tokens.size() && text != nullptr; ++at)
      passage_.offsets[at] = split.offsets[at].first;
    passage_.next_offset = code_points(passage_.text);
    passage_.is_first_unscored = true;
  }

  const Passage& await(Call& call) {
    if (!score_) return passage_;
    const Score score = call.await(*score_);
    score_.reset();
    for (std::size_t at = 0; at < score.logprobs.size(); ++at) {
      passage_.tokens[at + 1].logprob = score.logprobs[at];
      if (!score.top_logprobs.empty()) passage_.tokens[at + 1].top = score.top_logprobs[at];
    }
    return passage_;
  }

  Usage usage;

 private:
  Passage passage_;
  std::optional<Pending<Score>> score_;
};

/// A request's work, all of which has been submitted. With `max_tokens` 0 there are echoes and no streams.
class Completions {
 public:
  explicit Completions(Call& call)
      : call_(call), envelope_(call, "cmpl-", "text_completion"), each_(read_choice_count(call)) {
    const Value& body = call.body;
    const bool echoes = body["echo"].flag();
    GenerateRequest request = read_generation(call);
    request.raw = true;
    request.max_tokens = body["max_tokens"].integer(echoes ? 0 : 1).value_or(kDefaultTokens);
    request.top_logprobs = body["logprobs"].integer(0, kMostTopLogprobs);
    request.schema = read_format(body["response_format"], Shape::wrapped);
    if (echoes && call.model().description.family == Family::encoder_decoder) {
      body["echo"].refuse("is for decoder-only models; /v1/score scores an encoder-decoder's target");
    }
    if (const auto best_of = body["best_of"].integer(1); best_of && std::cmp_not_equal(*best_of, each_)) {
      body["best_of"].refuse("is not implemented, so it can only equal n; num_beams searches with beams");
    }

    const std::vector<Value> prompts = split_inputs(body["prompt"]);
    count_ = prompts.size() * each_;
    call.admit(count_);
    for (const Value& given : prompts) {
      call.check_interest();
      const Input prompt = read_input(given);
      const auto* ids = std::get_if<std::vector<Token>>(&prompt);
      const int vocabulary = call.model().description.vocabulary;
      // The engine checks the ids that it is given, but an echo need not reach it.
      if (echoes && ids != nullptr && (ids->empty() || std::ranges::max(*ids) >= vocabulary)) {
        given.refuse("must have token ids, all below " + std::to_string(vocabulary));
      }
      if (echoes) echoes_.emplace_back(call.engine(), prompt, request.top_logprobs);
      std::visit([&](const auto& input) { request.prompt = input; }, prompt);
      if (request.max_tokens > 0) start_choices(call, request, each_);
    }
  }

  Response whole() {
    return envelope_.whole(count_, [&](JsonWriter& choice, std::size_t index) {
      Passage passage = opening(index);
      const Generation result = call_.streams.empty() ? nothing(index) : call_.await(index);
      passage.append(call_.engine(), result.text, result.logprobs);
      envelope_.count(result.usage, index % each_ == 0);
      write_passage(choice, call_.engine(), passage, finish_name(result));
    });
  }

  void stream(Events& events) {
    std::vector<std::size_t> offsets(count_);
    const auto add = [&](std::size_t index, const Passage& passage, std::optional<std::string_view> finish) {
      offsets[index] = passage.next_offset;
      envelope_.add_chunk(events, index,
                          [&](JsonWriter& choice) { write_passage(choice, call_.engine(), passage, finish); });
    };
    const auto on_delta = [&](std::size_t index, const Delta& delta) {
      Passage passage{.next_offset = offsets[index]};
      passage.append(call_.engine(), delta.text, delta.logprobs);
      add(index, passage, std::nullopt);
    };
    const auto on_end = [&](std::size_t index, const Generation& result) {
      envelope_.count(result.usage, index % each_ == 0);
      add(index, {}, finish_name(result));
    };
    for (std::size_t index = 0; index < count_ && !echoes_.empty(); ++index) {
      add(index, opening(index), std::nullopt);
      if (call_.streams.empty()) on_end(index, nothing(index));
    }
    events.follow(on_delta, on_end);
    envelope_.end_stream(events);
  }

 private:
  Passage opening(std::size_t index) { return echoes_.empty() ? Passage() : echoes_[index / each_].await(call_); }
  [[nodiscard]] Generation nothing(std::size_t index) const {
    return {.finish_reason = FinishReason::length, .usage = echoes_[index / each_].usage};
  }

  Call& call_;
  Envelope envelope_;
  std::size_t each_;  ///< Choices for each prompt.
  std::size_t count_ = 0;
  std::vector<Echo> echoes_;
};

Response answer_completions(Call& call) {
  call.choose_model("generate");
  const auto work = std::make_shared<Completions>(call);
  if (!call.body["stream"].flag()) return work->whole();
  return Events::response(call, [work](Events& events) { work->stream(events); });
}

}  // namespace

Route completions_route() {
  const Parameters own{
      {"prompt", "string|array", "A text, token ids, or a list of either. No chat template is applied."},
      {"max_tokens", "integer", "At most this many new tokens: 16 by default, and with `echo` it may be 0."},
      {"logprobs", "integer", "Give each token's log-probability, and those of this many of the likeliest, up to 20."},
      {"echo", "boolean", "Begin each choice, and its log-probabilities, with the prompt."},
      {"response_format", "object", "text, json_object or json_schema."},
      {"best_of", "integer", "It can only equal `n`."},
      {.name = "suffix", .types = "string", .only = R"("")"},
  };
  return {"/v1/completions", "Continue, translate or summarise, as OpenAI's Completions", answer_completions,
          own + choice_parameters() + generation_parameters()};
}

}  // namespace simak::server
