#pragma once

#include <cstdint>
#include <filesystem>

namespace simak {

/// How many CPUs this process may be scheduled on. The mask reflects a cpuset too.
int affinity_cpus();

/// The smaller of `cpus` and the CPU quota of this process's cgroup and its parents, and at least 1.
/// `root` is where /proc and /sys are.
int usable_cpus(int cpus = affinity_cpus(), const std::filesystem::path& root = "/");

/// The bytes that this process could still use: the machine's free memory, or less under a cgroup's limit.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

}  // namespace simak
