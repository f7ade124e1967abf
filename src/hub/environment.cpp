#include "hub/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <initializer_list>

#include "base/fail.h"

namespace simak::hub {
namespace {

namespace fs = std::filesystem;

std::string first_of(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = variable(name); !value.empty()) return value;
  }
  return {};
}

bool is_true(std::string value) {
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path user_home() {
  if (std::string home = variable("HOME"); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());  // NOLINT(concurrency-mt-unsafe)
  if (user == nullptr) fail(ErrorCode::io_failure, "there is no home folder to keep models in; set HF_HOME");
  return user->pw_dir;
}

/// Expands a leading `~`, `$NAME` and `${NAME}`, which container and service files leave unexpanded.
fs::path expand(std::string path) {
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, user_home().string());
  for (std::size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at)) {
    const std::size_t braces = path[at + 1] == '{' ? 1 : 0;
    const std::size_t start = at + 1 + braces;
    std::size_t end = start;
    while (std::isalnum(static_cast<unsigned char>(path[end])) != 0 || path[end] == '_') ++end;
    const std::string value = variable(path.substr(start, end - start).c_str());
    if (!value.empty()) path.replace(at, end + braces - at, value);
    at += std::max<std::size_t>(value.size(), 1);
  }
  return path;
}

fs::path hf_home() {
  if (const std::string home = variable("HF_HOME"); !home.empty()) return expand(home);
  const std::string caches = variable("XDG_CACHE_HOME");
  return expand(caches.empty() ? "~/.cache" : caches) / "huggingface";
}

std::string trim(const std::string& text) {
  constexpr const char* kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): simak never changes the environment.
  return value == nullptr ? "" : value;
}

fs::path cache_folder() {
  const std::string folder = first_of({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return absolute(folder.empty() ? hf_home() / "hub" : expand(folder));
}

std::string endpoint() {
  std::string address = trim(variable("HF_ENDPOINT"));
  while (address.ends_with('/')) address.pop_back();
  if (address.empty()) return "https://huggingface.co";
  if (!address.starts_with("https://") && !address.starts_with("http://")) {
    fail(ErrorCode::bad_request, "HF_ENDPOINT must start with https:// or http://");
  }
  return address;
}

std::string access_token() {
  if (is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return {};
  std::string token = trim(first_of({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  std::string source = "HF_TOKEN";
  if (token.empty()) {
    const std::string path = variable("HF_TOKEN_PATH");
    source = path.empty() ? hf_home() / "token" : expand(path);
    std::ifstream file(source);
    std::getline(file, token, '\0');
    token = trim(token);
  }
  if (!std::ranges::all_of(token, [](unsigned char c) { return c > ' ' && c <= '~'; })) {
    fail(ErrorCode::bad_request, "the Hugging Face token in {} holds a space, a line break or a non-ASCII character",
         source);
  }
  return token;
}

bool is_offline() { return is_true(first_of({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})); }

long stall_seconds() {
  const long seconds = std::strtol(variable("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10);
  return seconds > 0 ? seconds : 30;
}

}  // namespace simak::hub
