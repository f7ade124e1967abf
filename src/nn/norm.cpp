#include "nn/norm.h"

#include "base/fail.h"

namespace simak {
namespace {

double checked_epsilon(const Config& epsilon) {
  const double value = epsilon.real();
  if (value >= 0 && value <= 1) return value;
  fail(ErrorCode::bad_checkpoint, "{} must be from 0 to 1, not {}", epsilon.where(), value);
}

}  // namespace

Buffer Norm::operator()(Backend& ops, Tensor x) const {
  Buffer y = ops.allocate(x.rows, x.columns);
  ops.norm(x, spec(), {}, y);
  return y;
}

Norm NormStyle::load(const Scope& module, int width) const {
  std::vector<float> weight = (module / "weight").vector(width);
  module.in->anatomy.note("norm", kind == NormKind::rms ? "RMSNorm" : "LayerNorm");
  module.in->anatomy.count("norms", bias ? 2 * width : width);
  for (float& value : weight) value += weight_offset;
  return {kind, static_cast<float>(epsilon), module.in->upload(weight),
          bias ? module.in->upload((module / "bias").vector(width)) : Buffer{}};
}

NormStyle rms_norm(const Config& epsilon) { return {NormKind::rms, checked_epsilon(epsilon)}; }

NormStyle layer_norm(const Config& epsilon, bool bias) { return {NormKind::layer, checked_epsilon(epsilon), bias}; }

}  // namespace simak
