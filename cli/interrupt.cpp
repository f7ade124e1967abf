#include "interrupt.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace simak::cli {
namespace {

std::atomic<int> held_signal = 0;

}  // namespace

void hold_interrupts() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // Such as under nohup.
    action.sa_handler = [](int number) { held_signal = number; };
    action.sa_flags = static_cast<int>(SA_RESETHAND);  // Without SA_RESTART, so that a blocked write returns.
    sigaction(signal, &action, nullptr);
  }
}

bool interrupt_is_held() { return held_signal != 0; }

void check_interrupt() {
  if (const int signal = held_signal) throw Interrupted(signal);
}

bool take_ctrl_c() {
  if (int signal = SIGINT; held_signal.compare_exchange_strong(signal, 0)) {
    hold_interrupts();
    return true;
  }
  check_interrupt();
  return false;
}

}  // namespace simak::cli
