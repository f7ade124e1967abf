#include "batch.h"

#include <algorithm>

#include "requests.h"
#include "results.h"

namespace simak::python {
namespace {

/// Looks like a `Pending`, for work that the caller's thread does.
struct Tokenized {
  Tokenization result;

  [[nodiscard]] static bool ready(std::chrono::milliseconds /*timeout*/) { return true; }
  Tokenization get() { return std::move(result); }
};

Tokenized tokenize(Engine& engine, const TokenizeRequest& request) { return {engine.tokenize(request.text)}; }

auto compare(Engine& engine, const CompareRequest& request) { return engine.compare(*request.reference, request); }

template <class Request, auto kMethod>
class CallOf final : public Call {
 public:
  explicit CallOf(Request request) : request_(std::move(request)) {}

  void submit(Engine& engine) override { pending_.emplace(std::invoke(kMethod, engine, request_)); }
  bool collect(std::chrono::milliseconds timeout) override {
    if (!pending_->ready(timeout)) return false;
    result_ = pending_->get();
    pending_.reset();
    return true;
  }
  nb::object result() override { return to_python(std::move(result_)); }

 private:
  Request request_;
  std::optional<std::invoke_result_t<decltype(kMethod), Engine&, Request&>> pending_;
  decltype(pending_->get()) result_;
};

/// An input is a value, or a dict that has one, named as in JSON Lines, beside options of its own.
template <class Request, class... Extra>
Request request_for(Request request, nb::handle input, Extra... extra) {
  nb::object value = nb::borrow(input);
  if (PyDict_Check(input.ptr())) {
    Fields fields(input, "an input");
    int found = 0;
    for (const char* name : {"text", "token_ids", "messages", "values"}) {
      const nb::object given = fields.take(name);
      if (!given.is_valid()) continue;
      const bool is_text = std::string_view(name) == "text";
      if (is_text != nb::isinstance<nb::str>(given)) throw WrongType(name, is_text ? "a str" : "a list", given);
      value = given;
      ++found;
    }
    if (found != 1)
      throw WrongType("an input that is a dict needs one of 'text', 'token_ids', 'messages' and 'values'");
    read_options(fields, request);
    fields.finish();
  }
  read_input(value, request, extra...);
  return request;
}

template <class Request, auto kMethod, class... Extra>
std::function<std::unique_ptr<Call>(nb::handle)> calls_of(const std::string& task, nb::handle options, Extra... extra) {
  return [common = with_options<Request>(options, task.c_str()), extra...](nb::handle input) {
    return std::make_unique<CallOf<Request, kMethod>>(request_for(common, input, extra...));
  };
}

auto calls_for(const Engine& engine, const std::string& task, nb::handle options) {
  if (task == "tokenize") return calls_of<TokenizeRequest, tokenize>(task, options);
  if (task == "compare") return calls_of<CompareRequest, compare>(task, options);
  engine.require(task);
  if (task == "generate" || task == "chat") return calls_of<GenerateRequest, &Engine::generate>(task, options);
  if (task == "score") return calls_of<ScoreRequest, &Engine::score>(task, options);
  if (task == "embed") return calls_of<EmbedRequest, &Engine::embed>(task, options);
  if (task == "rerank") return calls_of<RerankRequest, &Engine::rerank>(task, options);
  if (task == "classify") return calls_of<ClassifyRequest, &Engine::classify>(task, options);
  if (task == "tag") return calls_of<TagRequest, &Engine::tag>(task, options);
  if (task == "answer") return calls_of<AnswerRequest, &Engine::answer>(task, options);
  if (task == "fill") return calls_of<FillRequest, &Engine::fill>(task, options);
  if (task == "predict") return calls_of<PredictRequest, &Engine::predict>(task, options);
  if (task != "attention") throw Error(ErrorCode::unsupported, "'" + task + "' cannot be called from Python");
  const bool reads_numbers = std::ranges::contains(engine.describe().tasks, "predict");
  return calls_of<AttentionRequest, &Engine::attention>(task, options, reads_numbers);
}

/// Keeps an input's own failure, so that the others go on.
template <class Step>
void attempt(std::exception_ptr& error, const Step& step) {
  try {
    if (!error) step();
  } catch (const Error&) {
    error = std::current_exception();
  }
}

}  // namespace

Batch::Batch(const InProcess<Engine>& engine, const std::string& task, nb::handle options)
    : engine_(engine), queue_(std::make_shared<Queue>(calls_for(*engine.get(), task, options))) {}

nb::list Batch::advance(const nb::list& inputs) {
  const std::shared_ptr<Queue> queue = queue_.get();
  const std::shared_ptr<Engine> engine = engine_.get();
  for (const nb::handle input : inputs) {
    Entry& entry = queue->entries.emplace_back();
    attempt(entry.error, [&] { entry.call = queue->call_for(input); });
  }
  nb::list results;
  for (const Entry& entry : without_gil([&] { return work(*engine, *queue); })) {
    results.append(entry.error ? exception_of(entry.error) : entry.call->result());
  }
  return results;
}

std::vector<Batch::Entry> Batch::work(Engine& engine, Queue& queue) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + kPatience;
  const auto time_left = [&] { return std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()); };
  while (queue.submitted < queue.entries.size() && time_left().count() > 0) {
    Entry& entry = queue.entries[queue.submitted++];
    attempt(entry.error, [&] { entry.call->submit(engine); });
  }
  std::vector<Entry> finished;
  for (; queue.submitted > 0; --queue.submitted) {
    Entry& entry = queue.entries.front();
    bool is_done = true;
    attempt(entry.error, [&] { is_done = entry.call->collect(time_left()); });
    if (!is_done) break;
    finished.push_back(std::move(entry));
    queue.entries.pop_front();
  }
  return finished;
}

GenerateRequest generation_of(nb::handle input, nb::handle options) {
  return request_for(with_options<GenerateRequest>(options, "stream"), input);
}

}  // namespace simak::python
