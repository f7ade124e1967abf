// For scripts/test-neon, which has no simdjson, miniz or PCRE2 for Arm. These stand in for the files of src/checkpoint
// that need them, and read only sound safetensors files.

#include <cstdlib>

#include "base/config.h"
#include "checkpoint/dtype.h"
#include "checkpoint/lora_config.h"
#include "checkpoint/pytorch.h"
#include "checkpoint/safetensors.h"

namespace simak {

StoredTensors index_safetensors(const std::shared_ptr<const File>& file) {
  std::uint64_t size = 0;
  file->read(0, std::as_writable_bytes(std::span(&size, 1)));
  const Config header = Config::parse(read_file(file->path()).substr(sizeof size, size), file->path());
  StoredTensors tensors;
  for (const std::string& name : header.keys()) {
    if (name == "__metadata__") continue;
    const Config entry = header[name];
    StoredTensor tensor{file, sizeof size + size + entry["data_offsets"].items()[0].integer(), entry["dtype"].text()};
    for (const Config& side : entry["shape"].items()) tensor.shape.push_back(side.integer());
    tensor.strides = dense_strides(tensor.shape);
    tensors[name] = tensor;
  }
  return tensors;
}

StoredTensors index_pytorch(const std::shared_ptr<const File>& /*file*/) { std::abort(); }
LoraConfig::LoraConfig(const std::filesystem::path& /*file*/) { std::abort(); }
int LoraConfig::rank(const std::string& /*module*/) const { std::abort(); }
double LoraConfig::scale(const std::string& /*module*/) const { std::abort(); }

}  // namespace simak
