#pragma once

#include <string>

#include "simak/result.h"

namespace simak::cli {

struct HeatMapStyle {
  bool each_head = false;  ///< A picture for each layer and head, and not one of their mean.
  bool on_screen = false;  ///< It goes to standard output: use colour if that is a terminal.
};

/// The maps as text: a row for each query, with a cell for each key and the keys that weigh most.
std::string heat_map(const Attention& attention, HeatMapStyle style);

}  // namespace simak::cli
