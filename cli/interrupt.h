#pragma once

#include <exception>

namespace simak::cli {

/// Unwinds the command, after which the process ends by `signal`, as a shell expects.
struct Interrupted : std::exception {
  explicit Interrupted(int number) : signal(number) {}
  int signal;
};

/// From now on, the first Ctrl-C or SIGTERM is held until `check_interrupt`. A second one ends the process at once.
void hold_interrupts();

bool interrupt_is_held();
/// Throws `Interrupted` if a signal has come.
void check_interrupt();
/// Whether Ctrl-C has come, which is then forgotten. Any other signal is thrown as `Interrupted`.
bool take_ctrl_c();

}  // namespace simak::cli
