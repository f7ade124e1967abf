#include <unistd.h>

#include "batch.h"
#include "commands.h"
#include "generation.h"
#include "interrupt.h"
#include "line_editor.h"

namespace simak::cli {
namespace {

constexpr std::chrono::milliseconds kInterruptDelay{20};  // How soon Ctrl-C is noticed.

/// The turns so far. The engine finds their keys and values in its prefix cache.
class Conversation {
 public:
  Conversation(Engine& engine, GenerateRequest settings) : engine_(engine), request_(std::move(settings)) {}

  /// A turn that fails is forgotten: only `remember` adds one.
  Stream ask(const std::string& text) {
    std::vector<Message> messages = turns_;
    messages.push_back({"user", text});
    request_.prompt = std::move(messages);
    return engine_.generate(request_);
  }
  void remember(const std::string& text, const std::string& reply) {
    turns_.push_back({"user", text});
    turns_.push_back({"assistant", reply});
  }
  void clear() { turns_.clear(); }
  [[nodiscard]] bool empty() const { return turns_.empty(); }

 private:
  Engine& engine_;
  GenerateRequest request_;
  std::vector<Message> turns_;
};

/// Shows a reply as it comes, until it ends or Ctrl-C stops it. What was shown is what the model has said.
void converse(Conversation& conversation, const std::string& text, Output& screen) {
  std::string said;
  Stream stream = conversation.ask(text);
  Reply details(screen.buffer(), false, nullptr, false);
  while (true) {
    const std::optional<Delta> piece = stream.next(kInterruptDelay);
    if (!piece) write_details(stream.get(), details);
    if (!piece || take_ctrl_c()) break;
    said += piece->text;
    screen.buffer() += piece->text;
    screen.flush();
  }
  details.close();
  screen.flush();
  if (!said.empty()) conversation.remember(text, said);
  for (const std::string& note : details.notes()) print_note(note);
}

int chat_on_terminal(const Settings& settings, const GenerateRequest& request) {
  LineEditor editor;
  Engine engine = open_engine(settings, "chat");
  Conversation conversation(engine, request);
  Output screen({});
  print_remark("Ctrl-C stops a reply, and Ctrl-D leaves. /clear starts afresh. End a line with \\ to add another.");
  hold_interrupts();
  while (const std::optional<std::string> text = editor.read()) {
    if (text == "/exit") break;
    if (text == "/clear") {
      conversation.clear();
    } else if (text->find_first_not_of(" \t\n") != std::string::npos) {
      try {
        converse(conversation, *text, screen);
      } catch (const Error& error) {
        if (error.code() == ErrorCode::io_failure) throw;
        print_error(error.what());
        if (!conversation.empty()) print_note("the input is the whole conversation, which /clear forgets");
      }
    }
  }
  return 0;
}

int chat_by_lines(const Settings& settings, const GenerateRequest& request) {
  Batch batch(settings, {.in_turn = true, .plain_is_json = request.schema.has_value()});
  Engine engine = open_engine(settings, "chat");
  Conversation conversation(engine, request);
  return batch.run([&](const Record& record) {
    const std::string text = record.text();
    const auto stream = std::make_shared<Stream>(conversation.ask(text));
    return Job{[stream](std::chrono::milliseconds timeout) { return stream->ready(timeout); },
               [stream, text, &conversation](Reply& reply) {
                 const Generation result = stream->get();
                 conversation.remember(text, result.text);
                 write_whole(result, reply);
               }};
  });
}

}  // namespace

int run_chat(Arguments& arguments) {
  Settings settings;
  GenerateRequest request;
  add_common(arguments, settings);
  add_generation(arguments, request);
  add_schema(arguments, request);
  arguments.parse();
  if (request.raw) throw UsageError("chat needs the chat template, which --raw turns off");
  request.truncate = settings.truncate;

  const IoSettings& io = settings.io;
  const bool scripted = !io.texts.empty() || io.input || io.output || io.json;
  const bool on_terminal = !scripted && isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
  return on_terminal ? chat_on_terminal(settings, request) : chat_by_lines(settings, request);
}

}  // namespace simak::cli
