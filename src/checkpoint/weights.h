#pragma once

#include <filesystem>

#include "checkpoint/stored_tensor.h"

namespace simak {

/// Finds the weights in a model's folder, and reads and checks their headers.
StoredTensors index_weights(const std::filesystem::path& folder);

/// The same for one file of weights.
StoredTensors index_weight_file(const std::filesystem::path& path);

}  // namespace simak
