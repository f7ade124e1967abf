#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/matrix_source.h"

namespace simak {

/// Where one tensor of a checkpoint lies.
struct StoredTensor {
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;
  std::string dtype;  ///< As safetensors spells it: "F32", "BF16", "I64"...
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  ///< In elements.
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// The values of a floating-point tensor. A vector or a scalar is one row; dimensions after the second join the
/// columns. `name` is for errors.
MatrixSource matrix_of(const StoredTensor& tensor, const std::string& name);

}  // namespace simak
