#include "base/machine.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace simak {
namespace {

namespace fs = std::filesystem;

/// The folders of this process's cgroups and all their parents, in version 2 and in version 1's `controller`.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       getline(memberships, id, ':') && getline(memberships, controllers, ':') && getline(memberships, group);) {
    if (!controllers.empty() && !("," + controllers + ",").contains("," + controller + ",")) continue;
    folders.push_back(root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

/// The number that is word `index` of a file. Empty for "max" and -1, which mean no limit.
std::optional<std::int64_t> number_in(const fs::path& file, int index = 0) {
  std::ifstream in(file);
  std::int64_t value = 0;
  for (int i = 0; i <= index; ++i) in >> value;
  return in && value > 0 ? std::optional(value) : std::nullopt;
}

std::optional<std::int64_t> number_after(const fs::path& file, const std::string& key) {
  std::ifstream in(file);
  for (std::string word; in >> word;) {
    if (std::int64_t value = 0; word == key && in >> value) return value;
  }
  return std::nullopt;
}

}  // namespace

int affinity_cpus() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::thread::hardware_concurrency());
}

int usable_cpus(int cpus, const fs::path& root) {
  const auto limit = [&](std::optional<std::int64_t> quota, std::optional<std::int64_t> period) {
    if (quota && period) cpus = static_cast<int>(std::min<std::int64_t>(cpus, *quota / *period));
  };
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    limit(number_in(folder / "cpu.max"), number_in(folder / "cpu.max", 1));
    limit(number_in(folder / "cpu.cfs_quota_us"), number_in(folder / "cpu.cfs_period_us"));
  }
  return std::max(cpus, 1);
}

std::uint64_t available_memory(const fs::path& root) {
  const auto kibibytes = number_after(root / "proc/meminfo", "MemAvailable:");
  std::int64_t bytes = kibibytes ? *kibibytes * 1024 : std::numeric_limits<std::int64_t>::max();
  // Only anonymous memory counts as used: the page cache gives way.
  const auto limit = [&](std::optional<std::int64_t> most, const fs::path& folder, const std::string& used) {
    if (most) bytes = std::min(bytes, *most - number_after(folder / "memory.stat", used).value_or(0));
  };
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    limit(number_in(folder / "memory.max"), folder, "anon");
    limit(number_in(folder / "memory.limit_in_bytes"), folder, "total_rss");
  }
  // Except for the files that this process has mapped: they may be its weights.
  bytes -= number_after(root / "proc/self/status", "RssFile:").value_or(0) * 1024;
  return std::max<std::int64_t>(bytes, 0);
}

}  // namespace simak
