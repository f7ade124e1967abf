#include "nn/linear.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "checkpoint/transforms.h"

namespace simak {

Projection Projection::slice(int first, int count) const {
  Projection part{in, slice_rows(weight, first, count)};
  if (!bias.empty()) part.bias.assign(bias.begin() + first, bias.begin() + first + count);
  return part;
}

const Projection& Projection::counted_as(std::string_view part) const {
  in->anatomy.count(part, std::int64_t{weight.rows} * weight.columns + std::ssize(bias));
  return *this;
}

Projection projection(const Scope& module, int inputs, int outputs, bool bias) {
  return {module.in, (module / "weight").matrix(outputs, inputs),
          bias ? (module / "bias").vector(outputs) : std::vector<float>()};
}

Projection join(const std::vector<Projection>& parts) {
  const bool biased = std::ranges::any_of(parts, [](const Projection& part) { return !part.bias.empty(); });
  std::vector<MatrixSource> weights;
  std::vector<float> bias;
  for (const Projection& part : parts) {
    weights.push_back(part.weight);
    bias.append_range(part.bias);
    if (biased && part.bias.empty()) bias.resize(bias.size() + part.weight.rows);
  }
  return {parts.front().in, stack_rows(std::move(weights)), std::move(bias)};
}

Buffer Linear::operator()(Backend& ops, Tensor x) const {
  Buffer y = ops.allocate(x.rows, weight->outputs);
  add(ops, x, {}, y);
  return y;
}

void Linear::add(Backend& ops, Tensor x, Tensor residual, Tensor y) const {
  ops.linear(x, *weight, step(residual).epilogue, y);
}

Linear linear(const Projection& projection, Act act, PackOptions options, Role role) {
  Loader& in = *projection.in;
  return {in.pack(projection.weight, role, options), projection.bias.empty() ? Buffer{} : in.upload(projection.bias),
          act};
}

Act activation(const Config& name) {
  static constexpr std::array<std::pair<std::string_view, Act>, 12> kNames{{
      {"relu", Act::relu},
      {"gelu", Act::gelu_erf},
      {"gelu_python", Act::gelu_erf},
      {"gelu_new", Act::gelu_tanh},
      {"gelu_fast", Act::gelu_tanh},
      {"gelu_accurate", Act::gelu_tanh},
      {"gelu_pytorch_tanh", Act::gelu_tanh},
      {"silu", Act::silu},
      {"swish", Act::silu},
      {"tanh", Act::tanh},
      {"sigmoid", Act::sigmoid},
      {"linear", Act::none},
  }};
  const std::string text = name.text();
  for (const auto& [known, act] : kNames) {
    if (known == text) return act;
  }
  fail(ErrorCode::unsupported, "the activation '{}' ({}) is not supported", text, name.where());
}

}  // namespace simak
