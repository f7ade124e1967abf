#include "base/machine.h"

#include <sched.h>

#include <algorithm>
#include <latch>

#include "base/thread_pool.h"
#include "support/expect.h"

namespace simak::test {
namespace {

TEST(Machine, ThreadsFollowTheTightestQuotaOfVersion2) {
  const TempFolder root;
  EXPECT_EQ(usable_cpus(64, root.path()), 64);
  root.write("proc/self/cgroup", "0::/pods/one\n");
  root.write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(usable_cpus(64, root.path()), 64);
  root.write("sys/fs/cgroup/pods/one/cpu.max", "200000 100000\n");
  EXPECT_EQ(usable_cpus(64, root.path()), 2);
  EXPECT_EQ(usable_cpus(1, root.path()), 1);
  root.write("sys/fs/cgroup/pods/one/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/pods/cpu.max", "150000 50000\n");
  EXPECT_EQ(usable_cpus(64, root.path()), 3);
  root.write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  EXPECT_EQ(usable_cpus(64, root.path()), 1);
}

TEST(Machine, ThreadsFollowTheQuotaOfVersion1) {
  const TempFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(usable_cpus(64, root.path()), 64);
  // A container sees its own group at the top, under a path that names the host's.
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(usable_cpus(64, root.path()), 2);
}

TEST(Machine, ThreadsFollowTheAffinityMask) {
  std::jthread([] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(usable_cpus(), 1);
  }).join();
}

TEST(Machine, MemoryFollowsTheCgroup) {
  const TempFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 4000 kB\n");
  root.write("proc/self/cgroup", "0::/one\n");
  root.write("sys/fs/cgroup/one/memory.max", "max\n");
  root.write("sys/fs/cgroup/one/memory.stat", "anon 300\nfile 500\ninactive_anon 7\n");
  EXPECT_EQ(available_memory(root.path()), 4000 * 1024);
  root.write("sys/fs/cgroup/one/memory.max", "1000\n");
  EXPECT_EQ(available_memory(root.path()), 700);
  root.write("sys/fs/cgroup/one/memory.max", "200\n");
  EXPECT_EQ(available_memory(root.path()), 0);
}

TEST(Machine, MappedWeightsAreNotFreeMemory) {
  const TempFolder root;
  root.write("proc/meminfo", "MemAvailable: 4000 kB\n");
  root.write("proc/self/status", "RssAnon:\t 200 kB\nRssFile:\t 1500 kB\n");
  EXPECT_EQ(available_memory(root.path()), 2500 * 1024);
}

TEST(ThreadPool, RunsEachTaskOnceAndNoThreadNumberTwiceAtATime) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<int>> busy(threads);
    for (int round = 0; round < 500; ++round) {
      std::vector<int> runs(round % 23);
      pool.run(static_cast<int>(runs.size()), [&](int task, int thread) {
        EXPECT_EQ(++busy.at(thread), 1);
        ++runs.at(task);
        --busy[thread];
      });
      ASSERT_EQ(std::ranges::count(runs, 1), std::ssize(runs));
    }
  }
}

TEST(ThreadPool, WakesEveryWorkerAndPassesTheirErrorsOn) {
  ThreadPool pool(3);
  for (const int failing : {0, 2}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::latch all(3);
    const auto work = [&](int /*task*/, int thread) {
      all.arrive_and_wait();
      if (thread == failing) throw Error(ErrorCode::io_failure, "unreadable");
    };
    expect_error([&] { pool.run(3, work); }, ErrorCode::io_failure, "unreadable");
    EXPECT_NO_THROW(pool.run(9, [](int /*task*/, int /*thread*/) {}));
  }
}

}  // namespace
}  // namespace simak::test
