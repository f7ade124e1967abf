#pragma once

#include <cstdint>
#include <filesystem>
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

/// Finds the weights in a model's folder, and reads and checks their headers.
StoredTensors index_weights(const std::filesystem::path& folder);

/// The same for one file of weights.
StoredTensors index_weight_file(const std::filesystem::path& path);

/// The values of a floating-point tensor. A vector or a scalar is one row; dimensions after the second join the
/// columns. `name` is for errors.
MatrixSource matrix_of(const StoredTensor& tensor, const std::string& name);

}  // namespace simak
