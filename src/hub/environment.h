#pragma once

#include <filesystem>
#include <string>

// The settings that simak shares with `huggingface_hub`, read as it reads them.
namespace simak::hub {

/// Empty if it is not set.
std::string variable(const char* name);

std::filesystem::path cache_folder();
/// The hub's address, without a final slash.
std::string endpoint();
/// Empty if there is none.
std::string access_token();
bool is_offline();
/// How long a transfer may stand still before it is tried again.
long stall_seconds();

}  // namespace simak::hub
