#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/file.h"

namespace simak {

struct FileRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

using FileRanges = std::map<std::string, FileRange, std::less<>>;

/// Where the members of a zip file lie, so that they can be read in place. A compressed member is an error.
FileRanges index_zip(const File& file);

}  // namespace simak
