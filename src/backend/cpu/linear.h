#pragma once

#include "backend/cpu/workers.h"

namespace simak::cpu {

void embed(Workers& workers, const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y);
void linear(Workers& workers, Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y);

}  // namespace simak::cpu
