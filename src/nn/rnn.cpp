#include "nn/rnn.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace simak {
namespace {

Linear gates_from(const Scope& module, const std::string& name, int inputs, int outputs, PackOptions packing) {
  const Scope bias = module / ("bias_" + name);
  const Projection stored{module.in, (module / ("weight_" + name)).matrix(outputs, inputs),
                          bias.exists() ? bias.vector(outputs) : std::vector<float>()};
  return linear(stored.counted_as(module.name), Act::none, packing);
}

/// A batch's rows in the order of time. The longest sequence comes first, so those that are still running at a
/// timestep are the first of those before it, and each step works on adjacent rows with no padding.
struct TimeOrder {
  TimeOrder(Ints positions, bool backward) : places(positions.size()) {
    std::vector<int> starts;
    for (int row = 0; row < std::ssize(positions); ++row) {
      if (positions[row] == 0) starts.push_back(row);
    }
    std::vector<int> longest_first(starts.size());
    starts.push_back(static_cast<int>(positions.size()));
    const auto length = [&](int sequence) { return starts[sequence + 1] - starts[sequence]; };
    std::ranges::iota(longest_first, 0);
    std::ranges::sort(longest_first, std::greater(), length);

    ranks.resize(longest_first.size());
    ends.resize(longest_first.size());
    for (int time = 0; time < length(longest_first.front()); ++time) {
      int rank = 0;
      for (; rank < std::ssize(longest_first) && time < length(longest_first[rank]); ++rank) {
        const int sequence = longest_first[rank];
        const int row = backward ? starts[sequence + 1] - 1 - time : starts[sequence] + time;
        ranks[sequence] = rank;
        places[row] = ends[sequence] = static_cast<int>(rows.size());
        rows.push_back(row);
      }
      running.push_back(rank);
    }
  }

  std::vector<int> running;  // How many sequences each timestep has.
  std::vector<int> rows;     // The batch's row at each place in this order.
  std::vector<int> places;   // And the other way round.
  std::vector<int> ranks;    // For each sequence: its place within a timestep,
  std::vector<int> ends;     // and the place of its last timestep.
};

/// `memory` is set only for an LSTM.
void run_layer(Backend& ops, const RnnLayer& layer, const TimeOrder& order, Tensor x, Tensor outputs, Tensor hidden,
               Tensor memory) {
  const Buffer ordered = ops.allocate(x.rows, x.columns);
  ops.gather_rows(x, order.rows, ordered);
  const Buffer gates = layer.from_input(ops, ordered);  // For all timesteps in one product.
  const Buffer states = ops.allocate(x.rows, layer.width);
  const Buffer start = ops.zeros(hidden.rows, 2 * layer.width);
  const Tensor cells = start.slice_columns(layer.width, layer.width);

  Tensor previous = start.slice_columns(0, layer.width);
  for (int first = 0; const int count : order.running) {
    const Tensor next = states.slice_rows(first, count);
    layer.step(ops, gates.slice_rows(first, count), previous.slice_rows(0, count), cells.slice_rows(0, count), next);
    previous = next;
    first += count;
  }
  ops.gather_rows(states, order.places, outputs);
  ops.gather_rows(states, order.ends, hidden);
  if (memory) ops.gather_rows(cells, order.ranks, memory);
}

}  // namespace

RnnLayer::RnnLayer(const Scope& module, const std::string& suffix, Cell kind, int inputs, int outputs,
                   PackOptions input_packing)
    : cell(kind),
      width(outputs),
      from_input(gates_from(module, "ih_" + suffix, inputs, gates_of(cell) * width, input_packing)),
      from_state(gates_from(module, "hh_" + suffix, width, gates_of(cell) * width, {})) {}

void RnnLayer::step(Backend& ops, Tensor gates, Tensor previous, Tensor memory, Tensor y) const {
  ops.rnn_cell({cell, gates, from_state(ops, previous), previous, memory}, y);
}

RnnEncoder::RnnEncoder(const Scope& module, Cell cell, int inputs, int width, int layers, bool bidirectional,
                       PackOptions input_packing)
    : directions_(bidirectional ? 2 : 1) {
  for (int layer = 0; layer < layers; ++layer) {
    for (int direction = 0; direction < directions_; ++direction) {
      layers_.emplace_back(module, fmt::format("l{}{}", layer, direction == 1 ? "_reverse" : ""), cell,
                           layer == 0 ? inputs : directions_ * width, width,
                           layer == 0 ? input_packing : PackOptions{});
    }
  }
}

Encoded RnnEncoder::operator()(Backend& ops, Buffer x, Ints positions) const {
  std::vector<TimeOrder> orders{{positions, false}};
  if (is_bidirectional()) orders.emplace_back(positions, true);
  const int sequences = orders.front().running.front();
  const bool has_memory = layers_.front().cell == Cell::lstm;

  Encoded encoded{std::move(x)};
  for (auto layer = layers_.begin(); layer != layers_.end();) {
    const Buffer input = std::exchange(encoded.outputs, ops.allocate(static_cast<int>(positions.size()), width()));
    const LastState last{ops.allocate(sequences, width()), has_memory ? ops.allocate(sequences, width()) : Buffer{}};
    for (int direction = 0; direction < directions_; ++direction, ++layer) {
      const auto half = [&](Tensor both) { return both.slice_columns(direction * layer->width, layer->width); };
      run_layer(ops, *layer, orders[direction], input, half(encoded.outputs), half(last.hidden),
                has_memory ? half(last.memory) : Tensor{});
    }
    encoded.last.push_back(last);
  }
  return encoded;
}

}  // namespace simak
