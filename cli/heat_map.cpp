#include "heat_map.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace simak::cli {
namespace {

constexpr int kLabelWidth = 12;
constexpr int kRowStart = kLabelWidth + 7;
constexpr int kNamedKeys = 2;
constexpr int kNamedWidth = kNamedKeys * (kLabelWidth + 7);
constexpr std::array kShades{" ", "·", "░", "▒", "▓", "█"};
constexpr std::array kShadeFloors{0.0F, 0.01F, 0.05F, 0.15F, 0.3F, 0.6F};
constexpr std::array kShadeColours{234, 17, 19, 27, 45, 231};  // Of the terminal's 256.

/// A token with its control characters spelt out, so that it cannot move the cursor.
std::string label_of(const ShownToken& token) {
  const std::size_t start = token.text.find_first_not_of(' ');
  const std::string quoted = fmt::format("{:?}", start == std::string::npos ? token.text : token.text.substr(start));
  return fmt::format("{:.{}}", start == std::string::npos ? quoted : quoted.substr(1, quoted.size() - 2), kLabelWidth);
}

class Picture {
 public:
  Picture(const Attention& attention, const AttentionMap& map, bool on_screen)
      : queries_(attention.queries_of(map)), keys_(attention.keys_of(map)) {
    winsize screen{};
    const bool is_terminal = on_screen && ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0;
    const char* no_colour = std::getenv("NO_COLOR");
    coloured_ = is_terminal && (no_colour == nullptr || *no_colour == 0);
    const int room = std::max((is_terminal && screen.ws_col > 0 ? screen.ws_col : 160) - kRowStart - kNamedWidth, 20);
    cell_width_ = 2 * map.keys <= room ? 2 : 1;
    keys_per_cell_ = (map.keys + room - 1) / room;
  }

  void draw(std::string& out, std::string_view title, std::span<const float> weights) const {
    const int keys = static_cast<int>(keys_.size());
    out += fmt::format("{}{}\n", title, keys_per_cell_ > 1 ? fmt::format(" ({} keys in a cell)", keys_per_cell_) : "");
    out.append(kRowStart, ' ');
    for (int key = 0; key < keys; key += 10 / cell_width_ * keys_per_cell_) out += fmt::format("{:<10}", key);
    out.erase(out.find_last_not_of(' ') + 1) += '\n';
    for (std::size_t query = 0; query < queries_.size(); ++query) {
      const std::span<const float> row = weights.subspan(query * keys, keys);
      out += fmt::format("{:>4} {:<{}} │", query, label_of(queries_[query]), kLabelWidth);
      for (int key = 0; key < keys; key += keys_per_cell_) {
        const auto cell = row.subspan(key, std::min(keys_per_cell_, keys - key));
        out += shade(std::reduce(cell.begin(), cell.end()));
      }
      out += "│" + strongest(row) + '\n';
    }
    out += '\n';
  }

  [[nodiscard]] std::string legend() const {
    std::string text = "Rows attend to columns. Weight from";
    for (const float floor : std::span(kShadeFloors).subspan(1)) text += fmt::format("  {} {}", shade(floor), floor);
    return text + '\n';
  }

 private:
  [[nodiscard]] std::string shade(float weight) const {
    const auto level =
        std::max<std::ptrdiff_t>(std::ranges::upper_bound(kShadeFloors, weight) - kShadeFloors.begin(), 1) - 1;
    if (coloured_) return fmt::format("\x1b[48;5;{}m{:{}}\x1b[0m", kShadeColours[level], "", cell_width_);
    return cell_width_ == 2 ? fmt::format("{0}{0}", kShades[level]) : kShades[level];
  }

  [[nodiscard]] std::string strongest(std::span<const float> row) const {
    std::vector<float> rest(row.begin(), row.end());
    std::string text;
    for (int i = 0; i < kNamedKeys; ++i) {
      const auto best = std::ranges::max_element(rest);
      if (i > 0 && *best < kShadeFloors[1]) break;
      text += fmt::format("{} {} {:.2f}", i > 0 ? "," : "", label_of(keys_[best - rest.begin()]), *best);
      *best = 0;
    }
    return text;
  }

  std::vector<ShownToken> queries_;
  const std::vector<ShownToken>& keys_;
  bool coloured_;
  int cell_width_;
  int keys_per_cell_;
};

}  // namespace

std::string heat_map(const Attention& attention, HeatMapStyle style) {
  std::string out;
  for (const AttentionMap& map : attention.maps) {
    const Picture picture(attention, map, style.on_screen);
    const std::size_t count = map.layers.size() * map.heads.size();
    std::vector<float> mean(map.head(0, 0).size());
    for (std::size_t i = 0; i < count; ++i) {
      const std::span<const float> weights = map.head(0, i);
      if (style.each_head || count == 1) {
        picture.draw(out,
                     fmt::format("{} attention, layer {}, head {}", name_of(map.kind), map.layers[i / map.heads.size()],
                                 map.heads[i % map.heads.size()]),
                     weights);
      }
      for (std::size_t j = 0; j < mean.size(); ++j) mean[j] += weights[j] / static_cast<float>(count);
    }
    if (!style.each_head && count > 1) {
      picture.draw(
          out,
          fmt::format("{} attention, the mean of {} heads; --layers with --heads shows each", name_of(map.kind), count),
          mean);
    }
    if (&map == &attention.maps.back()) out += picture.legend();
  }
  return out;
}

}  // namespace simak::cli
