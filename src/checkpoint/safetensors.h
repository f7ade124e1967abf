#pragma once

#include <memory>

#include "checkpoint/stored_tensor.h"

namespace simak {

/// Reads and checks the header of a safetensors file.
StoredTensors index_safetensors(const std::shared_ptr<const File>& file);

}  // namespace simak
