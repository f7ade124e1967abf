#include "batch.h"
#include "commands.h"

namespace simak::cli {
namespace {

void write(const Answer& answer, Reply& reply) {
  reply.text(answer.span.text);
  reply.fields(answer);
}

}  // namespace

int run_answer(Arguments& arguments) {
  Settings settings;
  AnswerRequest request;
  std::optional<std::string> question;
  add_common(arguments, settings);
  arguments.group("ANSWERING (a window slides over a long text, so none is truncated)");
  arguments.text("--question", "TEXT", question, "What is asked about each input");
  arguments.number<int>("--max-answer-tokens", request.max_answer_tokens, {1}, "The longest answer (default: 15)");
  arguments.flag("--allow-no-answer", request.allow_no_answer, "Give an empty answer where the model prefers that");
  arguments.number<int>("--window", request.window, {1}, "Tokens in a window, with the question (default: 384)");
  arguments.number<int>("--overlap", request.overlap, {0},
                        "Tokens that one window shares with the next (default: 128)");
  arguments.parse();

  Batch batch(settings, {.standard_input = Stdin::document});
  Engine engine = open_engine(settings, "answer");
  return batch.run([&](const Record& record) {
    request.question = required(record, "question", question);
    request.text = record.text();
    return make_job(engine.answer(request), write);
  });
}

}  // namespace simak::cli
