#include "nn/mlp.h"

namespace simak {
namespace {

std::string_view name_of(Act act, bool gated) {
  switch (act) {
    case Act::relu:
      return gated ? "ReGLU" : "ReLU";
    case Act::gelu_erf:
      return gated ? "GeGLU" : "GELU";
    case Act::gelu_tanh:
      return gated ? "GeGLU, tanh form" : "GELU, tanh form";
    case Act::silu:
      return gated ? "SwiGLU" : "SiLU";
    case Act::sigmoid:
      return gated ? "GLU" : "sigmoid";
    case Act::tanh:
    case Act::softcap:
      return gated ? "gated tanh" : "tanh";
    case Act::none:
      break;
  }
  return gated ? "bilinear" : "none";
}

bool is_gated(const Projection& up, const Projection& down) { return up.weight.rows != down.weight.columns; }

}  // namespace

Mlp::Mlp(const Projection& up, Act act, const Projection& down)
    : up_(linear(up.counted_as("feed-forward"), act, {.gated = is_gated(up, down)}, Role::expansion)),
      down_(linear(down.counted_as("feed-forward"))) {
  up.in->anatomy.note("activation", name_of(act, is_gated(up, down)));
}

}  // namespace simak
