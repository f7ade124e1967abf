#pragma once

#include <memory>

#include "backend/cpu/workers.h"
#include "base/matrix_source.h"

namespace simak::cpu {

PackedWeight packed_shape(const FormatKernels& format, int rows, int columns, bool gated);
std::shared_ptr<const PackedWeight> pack(Workers& workers, Slabs& slabs, const FormatKernels& format,
                                         const MatrixSource& matrix, bool gated);
void embed(Workers& workers, const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y);
void linear(Workers& workers, Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y);

}  // namespace simak::cpu
