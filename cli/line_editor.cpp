#include "line_editor.h"

#include <dlfcn.h>
#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstdio>

#include "interrupt.h"
#include "simak/error.h"

namespace simak::cli {
namespace {

constexpr int kHistoryLines = 1000;

/// libedit and ncurses are loaded on demand, so that no other command waits for them to be linked.
class Libedit {
  void* library_ = dlopen("libedit.so", RTLD_NOW | RTLD_LOCAL);

  template <class Function>
  Function* find(const char* name) {
    if (library_ == nullptr) throw Error(ErrorCode::io_failure, std::string("chat on a terminal needs ") + dlerror());
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

 public:
  decltype(&el_init) init = find<decltype(el_init)>("el_init");
  decltype(&el_end) end = find<decltype(el_end)>("el_end");
  decltype(&el_set) set = find<decltype(el_set)>("el_set");
  decltype(&el_gets) gets = find<decltype(el_gets)>("el_gets");
  decltype(&history_init) start_history = find<decltype(history_init)>("history_init");
  decltype(&history_end) end_history = find<decltype(history_end)>("history_end");
  decltype(&::history) history = find<decltype(::history)>("history");
};

bool more_has_arrived() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, 0) > 0;
}

unsigned char abandon_line(EditLine* /*editor*/, int /*key*/) {
  std::raise(SIGINT);
  return CC_EOF;
}

const char* first_prompt(EditLine* /*editor*/) { return "> "; }
const char* next_prompt(EditLine* /*editor*/) { return ". "; }

}  // namespace

struct LineEditor::State {
  Libedit edit;
  History* history = edit.start_history();
  EditLine* editor = edit.init("simak", stdin, stdout, stderr);
  HistEvent event{};
};

LineEditor::LineEditor() {
  // Under a locale that is not UTF-8, libedit drops all characters but ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  state_ = std::make_unique<State>();
  auto& [edit, history, editor, event] = *state_;
  edit.history(history, &event, H_SETSIZE, kHistoryLines);
  edit.set(editor, EL_HIST, edit.history, history);
  edit.set(editor, EL_EDITOR, "emacs");
  edit.set(editor, EL_SIGNAL, 1);
  // Ctrl-C is a key while a line is edited: libedit would miss a signal that came between two reads.
  edit.set(editor, EL_SETTY, "-d", "-intr", nullptr);
  edit.set(editor, EL_ADDFN, "abandon-line", "Drop the line", abandon_line);
  edit.set(editor, EL_BIND, "^C", "abandon-line", nullptr);
  edit.set(editor, EL_BIND, "^I", "ed-insert", nullptr);
  edit.set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  edit.set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  edit.set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
}

LineEditor::~LineEditor() {
  state_->edit.end(state_->editor);
  state_->edit.end_history(state_->history);
}

std::optional<std::string> LineEditor::read() {
  auto& [edit, history, editor, event] = *state_;
  take_ctrl_c();
  std::string text;
  while (true) {
    edit.set(editor, EL_PROMPT, text.empty() ? first_prompt : next_prompt);
    int count = 0;
    const char* line = edit.gets(editor, &count);
    if (line == nullptr) {
      std::puts("");
      return take_ctrl_c() ? std::optional<std::string>("") : std::nullopt;
    }
    text += line;
    if (more_has_arrived()) continue;
    if (!text.ends_with("\\\n")) break;
    text.erase(text.size() - 2, 1);
  }
  if (text.ends_with('\n')) text.pop_back();
  if (!text.empty()) edit.history(history, &event, H_ENTER, text.c_str());
  return text;
}

}  // namespace simak::cli
