#include "nn/model.h"

namespace simak {

Buffer Head::operator()(Backend& ops, Buffer x) const {
  for (const auto& layer : layers) x = std::visit([&](const auto& apply) { return apply(ops, x); }, layer);
  return x;
}

}  // namespace simak
