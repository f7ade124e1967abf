#include "terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>

namespace simak::cli {
namespace {

bool bar_is_shown = false;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool on_terminal() {
  static const bool kTerminal = isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb";
  return kTerminal;
}

bool in_background() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

std::size_t columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string styled(std::string_view style, std::string_view text) {
  if (!on_terminal() || !environment("NO_COLOR").empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", style, text);
}

void put(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

/// A message may quote a model's files or the hub, which must not be able to command the terminal.
std::string inert(std::string_view message) {
  std::string text;
  for (const unsigned char byte : message) {
    const bool is_c1 = byte >= 0x80 && byte < 0xA0 && text.ends_with('\xC2');
    if (is_c1) text.pop_back();
    const bool is_control = is_c1 || byte == 0x7F || (byte < ' ' && byte != '\n' && byte != '\t');
    text += is_control ? fmt::format("\\x{:02x}", byte) : std::string(1, static_cast<char>(byte));
  }
  return text;
}

void print_line(const std::string& line) {
  clear_progress();
  put(line + '\n');
}

}  // namespace

void print_error(std::string_view message) {
  print_line(fmt::format("{} {}", styled("1;31", "error:"), inert(message)));
}

void print_note(std::string_view message) { print_line(fmt::format("{} {}", styled("1;33", "note:"), inert(message))); }

void print_remark(std::string_view message) {
  if (on_terminal()) print_line(styled("2", message));
}

void clear_progress() {
  if (std::exchange(bar_is_shown, false)) put("\r\x1b[K");
}

bool Progress::due() const { return on_terminal() && Clock::now() >= next_draw_ && !in_background(); }

double Progress::seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

void Progress::draw(std::optional<double> fraction, std::string_view status) {
  constexpr int kWidth = 20;
  std::string line;
  if (fraction) {
    const double done = std::clamp(*fraction, 0.0, 1.0);
    const std::string filled(static_cast<std::size_t>(done * kWidth), '#');
    line = fmt::format("[{:-<{}}] {:3}%  ", filled, kWidth, static_cast<int>(done * 100));
  }
  line += status;
  // A line that wraps could not be drawn over.
  put(fmt::format("\r{:.{}}\x1b[K", line, columns() - 1));
  bar_is_shown = true;
  next_draw_ = Clock::now() + std::chrono::milliseconds(100);
}

DownloadProgress download_progress() {
  return [progress = std::make_shared<Progress>()](std::string_view file, std::uint64_t done, std::uint64_t total) {
    const double megabytes = static_cast<double>(done) / 1e6;
    const double all = static_cast<double>(total) / 1e6;
    if (done == total) {
      clear_progress();
    } else if (progress->due()) {
      if (total == 0) return progress->draw({}, fmt::format("{:.1f} MB  {}", megabytes, file));
      progress->draw(megabytes / all, fmt::format("{:.1f} of {:.1f} MB  {}", megabytes, all, file));
    }
  };
}

}  // namespace simak::cli
