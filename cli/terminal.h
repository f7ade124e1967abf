#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "simak/request.h"

// All that goes to standard error. Bars, colour and remarks appear only when that is a terminal.
namespace simak::cli {

void print_error(std::string_view message);
/// Something that the user must know about a result.
void print_note(std::string_view message);
/// Something that is nice to know, such as a speed.
void print_remark(std::string_view message);

/// Takes the bar off the screen, so that other text can be written there.
void clear_progress();

/// Paces one progress bar, and clears it at the end.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear_progress(); }

  /// Whether it is time to draw: never off a terminal, in the background, or for work that ends at once.
  [[nodiscard]] bool due() const;
  /// Without a `fraction`, only the status is shown.
  void draw(std::optional<double> fraction, std::string_view status);
  [[nodiscard]] double seconds() const;

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_ + std::chrono::milliseconds(300);
};

/// Shows each file of a download as it arrives.
DownloadProgress download_progress();

}  // namespace simak::cli
