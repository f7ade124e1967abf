#include <algorithm>
#include <limits>
#include <unordered_map>

#include "base/fail.h"
#include "tasks/heads.h"
#include "tasks/inputs.h"
#include "tasks/lower_case.h"
#include "tasks/offsets.h"
#include "tasks/tasks.h"
#include "tasks/windows.h"

namespace simak::tasks {
namespace {

// The settings of the question-answering pipeline of `transformers` 4.
constexpr int kUsualWindow = 384;
constexpr std::size_t kSpansPerWindow = 12;

/// Tokens [first, last] of a window.
struct Guess {
  int first = 0;
  int last = 0;
  float score = 0;
};

/// Adds up the evidence of one text's windows.
class Tally {
 public:
  Tally(const AnswerRequest& request, std::optional<Token> cls) : request_(request), cls_(cls) {}

  void add(const Window& window, const Features& logits) {
    const std::vector<float> starts = chances(window, logits, 0);
    const std::vector<float> ends = chances(window, logits, 1);
    none_ = std::min(none_, window.text.first > 0 ? starts[0] * ends[0] : 0);

    std::vector<Guess> guesses;
    for (int first = window.text.first; first < window.text.end; ++first) {
      for (int last = first; last < window.text.end && last - first < request_.max_answer_tokens; ++last) {
        guesses.push_back({first, last, starts[first] * ends[last]});
      }
    }
    std::vector<Guess> best(std::min(guesses.size(), kSpansPerWindow));
    std::ranges::partial_sort_copy(guesses, best, std::greater(), &Guess::score, &Guess::score);
    for (const Guess& guess : best) count(whole_words(window, guess), guess.score);
  }

  [[nodiscard]] Answer answer(Usage usage) const {
    const Votes& best = *std::ranges::max_element(answers_, {}, &Votes::score);
    if (request_.allow_no_answer && none_ > best.score) return {.score = none_, .usage = usage};
    return {CodePointCounter(request_.text).span(best.bytes), best.score, usage};
  }

 private:
  /// An answer where it was first found, and the sum of the scores of all spans that read the same.
  struct Votes {
    text::ByteRange bytes;
    float score = 0;
  };

  /// For each token, the chance that the answer starts or ends there. A model points at CLS to say that there is none.
  [[nodiscard]] std::vector<float> chances(const Window& window, const Features& logits, int column) const {
    std::vector<float> values(window.input.ids.size(), -std::numeric_limits<float>::infinity());
    for (int token = 0; token < std::ssize(values); ++token) {
      const bool in_text = token >= window.text.first && token < window.text.end;
      if (in_text || window.input.ids[token] == cls_) values[token] = logits.values[(token * logits.columns) + column];
    }
    softmax(values);
    return values;
  }

  static text::ByteRange whole_words(const Window& window, Guess guess) {
    const std::vector<int>& words = window.input.words;
    while (guess.first > window.text.first && words[guess.first - 1] == words[guess.first]) --guess.first;
    while (guess.last + 1 < window.text.end && words[guess.last + 1] == words[guess.last]) ++guess.last;
    return {window.input.offsets[guess.first].begin, window.input.offsets[guess.last].end};
  }

  void count(text::ByteRange bytes, float score) {
    const std::string_view text = std::string_view(request_.text).substr(bytes.begin, bytes.end - bytes.begin);
    const auto [place, is_new] = places_.try_emplace(lower_case(text), answers_.size());
    if (is_new) answers_.push_back({bytes});
    answers_[place->second].score += score;
  }

  const AnswerRequest& request_;
  std::optional<Token> cls_;
  std::vector<Votes> answers_;
  std::unordered_map<std::string, std::size_t> places_;  ///< In `answers_`, by their text in lower case.
  float none_ = 1;                                       ///< The least sure that a window is of having no answer.
};

}  // namespace

Pending<Answer> answer(const Loaded& model, const AnswerRequest& request) {
  model.require("answer");
  if (request.max_answer_tokens < 1)
    fail(ErrorCode::bad_request, "an answer cannot have at most {} tokens", request.max_answer_tokens);
  const int length = request.window.value_or(std::min(kUsualWindow, trained_limit(model)));
  if (length < 1 || length > input_limit(model)) {
    fail(ErrorCode::unsupported, "this model takes windows of 1 to {} tokens, not {}", input_limit(model), length);
  }
  const text::Encoding whole = model.tokenizer->encode_pair(request.question, request.text, {.offsets = true});
  for (const int sequence : {0, 1}) {
    if (std::ranges::contains(whole.sequences, sequence)) continue;
    fail(ErrorCode::bad_request, "the {} is empty: it has no tokens", sequence == 0 ? "question" : "text");
  }
  const Windows cutter(whole, 1, length);
  if (cutter.room() < 1) {
    fail(ErrorCode::bad_request,
         "the question takes {} tokens, which leaves none of the window's {} for the text; "
         "shorten it or raise --window",
         length - cutter.room(), length);
  }
  std::vector<Window> windows = cutter.slide(request.overlap);

  Jobs jobs;
  Usage usage;
  std::vector<Reading> readings;
  for (const Window& window : windows) {
    const int size = static_cast<int>(window.input.ids.size());
    usage.prompt_tokens += size;
    readings.push_back(read_rows(model, jobs, {window.input.ids, window.input.type_ids}, Readout::task, {0, size}));
  }
  return after(std::move(jobs),
               [request, cls = special_id(model, "cls_token"), windows = std::move(windows), readings, usage] {
                 Tally tally(request, cls);
                 for (std::size_t i = 0; i < windows.size(); ++i) tally.add(windows[i], readings[i]->result);
                 return tally.answer(usage);
               });
}

}  // namespace simak::tasks
