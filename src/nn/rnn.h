#pragma once

#include <string>
#include <vector>

#include "nn/linear.h"

namespace simak {

/// One layer and direction of a torch.nn.RNN, GRU or LSTM.
struct RnnLayer {
  /// `suffix` ends its tensors' names, such as "l0_reverse".
  RnnLayer(const Scope& module, const std::string& suffix, Cell kind, int inputs, int outputs,
           PackOptions input_packing = {});

  /// y = the h after `previous`. `gates` is what `from_input` gave for this timestep.
  void step(Backend& ops, Tensor gates, Tensor previous, Tensor memory, Tensor y) const;

  Cell cell;
  int width;
  Linear from_input;
  Linear from_state;
};

/// A layer's state at the end of each sequence, with its directions side by side.
struct LastState {
  Buffer hidden;
  Buffer memory;  ///< Only of an LSTM.
};

struct Encoded {
  Buffer outputs;               ///< The top layer's, for each token.
  std::vector<LastState> last;  ///< For each layer.
};

/// Stacked layers that read whole sequences, in one direction or both.
class RnnEncoder {
 public:
  RnnEncoder(const Scope& module, Cell cell, int inputs, int width, int layers, bool bidirectional,
             PackOptions input_packing);

  /// Of its outputs.
  [[nodiscard]] int width() const { return directions_ * layers_.front().width; }
  [[nodiscard]] int depth() const { return static_cast<int>(layers_.size()) / directions_; }
  [[nodiscard]] bool is_bidirectional() const { return directions_ == 2; }
  /// `positions` has each row's place in its sequence.
  Encoded operator()(Backend& ops, Buffer x, Ints positions) const;

 private:
  int directions_;
  std::vector<RnnLayer> layers_;  // [layer][direction]
};

}  // namespace simak
