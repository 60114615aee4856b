//===- Soak.cpp - Many launches from many threads, all checked ------------===//
//
// tenon-soak DEVICE LAUNCHES
//
// Eight threads, each with a stream, share one device and program. Each call
// looks up its plan and adds a random multiple of a product to a sum, exactly,
// so a single wrong launch shows when the sums are checked after a round. The
// sizes outnumber the cached plans, some rounds run as graphs, and some start
// on a second device whose cache evicts every kernel. Memory must not grow
// after the first quarter of the run.
//
//===----------------------------------------------------------------------===//

#include "Gemm.h"

#include <algorithm>
#include <fstream>
#include <latch>
#include <malloc.h>
#include <numeric>
#include <random>
#include <thread>
#include <unistd.h>

using namespace tenon::harness;

constexpr int threadCount = 8, roundLength = 250;
constexpr int roundsPerGraph = 8, roundsPerEviction = 20;

namespace {

/// A call takes the first `m - step * i` rows, for some i below `choices`.
struct Sizes {
  int64_t m, n, k;
  int64_t step, choices;
  bool isColumnMajor = false; ///< Of the left factor.
};

/// Factors of -1, 0 and 1, and their product.
class Problem {
public:
  Problem(tenon_device *device, Sizes sizes, std::mt19937 &random)
      : Problem(device, sizes, draw(sizes.m * sizes.k, random),
                draw(sizes.k * sizes.n, random)) {}

  Sizes sizes;
  std::array<int64_t, 2> aStrides;
  Array<uint16_t> a, b;
  std::vector<float> product;

private:
  Problem(tenon_device *device, Sizes sizes, const std::vector<int> &lhs,
          const std::vector<int> &rhs)
      : sizes(sizes), aStrides{sizes.k, 1}, a(device, toHalves(lhs)),
        b(device, toHalves(rhs)) {
    if (sizes.isColumnMajor)
      aStrides = {1, sizes.m};
    for (int64_t row = 0; row < sizes.m; ++row)
      for (int64_t column = 0; column < sizes.n; ++column) {
        int sum = 0;
        for (int64_t i = 0; i < sizes.k; ++i)
          sum += lhs[row * aStrides[0] + i * aStrides[1]] *
                 rhs[column * sizes.k + i];
        product.push_back(static_cast<float>(sum));
      }
  }

  static std::vector<int> draw(size_t count, std::mt19937 &random) {
    std::vector<int> values(count);
    std::ranges::generate(values, [&] { return int(random() % 3) - 1; });
    return values;
  }

  static std::vector<uint16_t> toHalves(const std::vector<int> &values) {
    constexpr std::array<uint16_t, 3> bits = {0xbc00, 0, 0x3c00};
    std::vector<uint16_t> halves(values.size());
    std::ranges::transform(values, halves.begin(),
                           [&](int value) { return bits[value + 1]; });
    return halves;
  }
};

/// What all threads use.
struct Shared {
  tenon_device *device, *evictingDevice;
  tenon_program *program;
  std::vector<Problem> problems;
};

/// A thread's sum of multiples of one problem's product.
class Sum {
public:
  Sum(tenon_device *device, const Problem &problem)
      : problem(problem), values(device, getZeros()),
        alphasByLastRow(problem.sizes.m) {}

  Gemm addRandomMultiple(std::mt19937 &random) {
    const Sizes &sizes = problem.sizes;
    int64_t m = sizes.m - sizes.step * int64_t(random() % sizes.choices);
    auto alpha = static_cast<float>(1 + random() % 3);
    alphasByLastRow[m - 1] += alpha;
    return {m,
            sizes.n,
            sizes.k,
            problem.aStrides,
            problem.a.data(),
            problem.b.data(),
            values.data(),
            alpha};
  }

  void checkAndReset() {
    std::vector<float> actual = values.read(), alphas(alphasByLastRow.size());
    std::inclusive_scan(alphasByLastRow.rbegin(), alphasByLastRow.rend(),
                        alphas.rbegin());
    for (size_t i = 0; i < actual.size(); ++i) {
      float expected = alphas[i / problem.sizes.n] * problem.product[i];
      if (actual[i] != expected)
        fail("element " + std::to_string(i) + " of the product with k = " +
             std::to_string(problem.sizes.k) + " is " +
             std::to_string(actual[i]) + ", not " + std::to_string(expected));
    }
    values.write(getZeros());
    std::ranges::fill(alphasByLastRow, 0);
  }

private:
  std::vector<float> getZeros() const {
    return std::vector<float>(problem.product.size());
  }

  const Problem &problem;
  Array<float> values;
  std::vector<float> alphasByLastRow;
};

class Worker {
public:
  Worker(const Shared &shared, int index)
      : shared(shared), random(index), launches(index), rounds(index),
        workspace(shared.device, std::vector<char>(workspaceBytes, -1)),
        stream(isCuda(shared.device) ? createStream(shared.device) : nullptr),
        schedules(shared.problems.size()) {
    for (const Problem &problem : shared.problems)
      sums.emplace_back(shared.device, problem);
  }

  void run(int64_t count) {
    for (; count > 0; count -= roundLength, ++rounds) {
      int64_t length = std::min<int64_t>(count, roundLength);
      if (stream && rounds % roundsPerGraph == 0)
        launchAsGraph(length);
      else
        launch(length);
      if (stream) {
        Current current(shared.device);
        Cuda("cuStreamSynchronize")(stream);
      }
      for (Sum &sum : sums)
        sum.checkAndReset();
    }
  }

  /// The driver keeps the memory of the most graphs that ever lived at once. So
  /// that this is not taken for a leak, all threads first hold one together.
  void holdGraph(std::latch &allHold) {
    if (stream)
      launchAsGraph(roundLength, &allHold);
  }

  const std::vector<std::string> &getSchedules() const { return schedules; }

private:
  void launch(int64_t count) {
    bool evicts = rounds % roundsPerEviction == 0;
    for (int64_t i = 0; i < count; ++i) {
      size_t problem = launches++ % sums.size();
      Gemm gemm = sums[problem].addRandomMultiple(random);
      gemm.schedule = &schedules[problem];
      gemm.run(evicts && i < 2 ? shared.evictingDevice : shared.device,
               shared.program,
               {sizeof(tenon_launch_options), stream, workspace.data(),
                workspace.size(), /*overlap_previous=*/random() % 2 == 0});
    }
  }

  void launchAsGraph(int64_t count, std::latch *allHold = nullptr) {
    void *graph = capture(shared.device, stream, [&] { launch(count); });
    Current current(shared.device);
    void *executable = nullptr;
    Cuda("cuGraphInstantiateWithFlags")(&executable, graph, 0ULL);
    Cuda("cuGraphLaunch")(executable, stream);
    if (allHold)
      allHold->arrive_and_wait();
    Cuda("cuGraphDestroy")(graph);
    Cuda("cuGraphExecDestroy")(executable);
  }

  const Shared &shared;
  std::mt19937 random;
  size_t launches, rounds;
  Array<char> workspace;
  void *stream;
  std::vector<Sum> sums;
  std::vector<std::string> schedules;
};

/// How much of one kind of memory is in use, and by how much that may grow. A
/// leak of 16 bytes at each of a million launches would be 11 MiB.
struct Usage {
  const char *name;
  double mebibytes, tolerance;
};

} // namespace

static std::vector<Usage> measureMemory(const tenon_device *device) {
  constexpr double mebibyte = 1 << 20;
  malloc_trim(0);
  struct mallinfo2 heap = mallinfo2();
  std::vector<Usage> usage = {
      {"heap", static_cast<double>(heap.uordblks + heap.hblkhd) / mebibyte, 4}};
  if (!isCuda(device))
    return usage;

  double pages = 0, residentPages = 0;
  std::ifstream("/proc/self/statm") >> pages >> residentPages;
  usage.push_back({"resident", residentPages * getpagesize() / mebibyte, 32});
  size_t free = 0, total = 0;
  Current current(device);
  Cuda("cuMemGetInfo_v2")(&free, &total);
  usage.push_back({"device", static_cast<double>(total - free) / mebibyte, 4});
  return usage;
}

static Shared setUp(const char *name) {
  Shared shared{.program = parseGemm()};
  must(tenon_device_open(name, nullptr, &shared.device));
  if (tenon_device_get_location(shared.device).type == TENON_LOCATION_HIP)
    fail("this program needs an NVIDIA GPU or a simulator");
  tenon_device_options tiny = {.struct_size = sizeof tiny,
                               .memory_cache_bytes = 1};
  must(tenon_device_open(name, &tiny, &shared.evictingDevice));

  int64_t scale = isCuda(shared.device) ? 16 : 1;
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): repeatable.
  for (Sizes sizes : {Sizes{8191, 1, 1, 2, 2048},
                      {511, 1, 64 * scale, 2, 128},
                      {496, 1, 64 * scale, 32, 8, /*isColumnMajor=*/true},
                      {2, 1, 65536 * scale, 1, 2},
                      {15, 32, 1024 * scale, 2, 4},
                      {64 * scale - 1, 48 * scale, 32 * scale, 2, 16}})
    shared.problems.emplace_back(shared.device, sizes, random);
  return shared;
}

/// Each call starts new threads.
static void runAll(std::vector<Worker> &workers, const auto &job) {
  std::vector<std::jthread> threads;
  for (Worker &worker : workers)
    threads.emplace_back([&] { job(worker); });
}

static void reportCache(const char *name, const tenon_device *device) {
  tenon_cache_stats stats = {.struct_size = sizeof stats};
  must(tenon_device_query_cache(device, &stats));
  std::printf("%s: %zu plans, %zu kernels compiled, %zu evictions\n", name,
              size_t{stats.memory_hits + stats.disk_hits + stats.misses},
              size_t{stats.kernels_compiled}, size_t{stats.evictions});
}

int main(int argc, char **argv) {
  int64_t each =
      argc == 3 ? std::strtoll(argv[2], nullptr, 10) / threadCount : 0;
  if (each <= 0)
    fail("usage: tenon-soak DEVICE LAUNCHES, with at least 8 launches");
  Shared shared = setUp(argv[1]);
  std::vector<Worker> workers;
  for (int index = 0; index < threadCount; ++index)
    workers.emplace_back(shared, index);

  std::latch allHold(threadCount);
  runAll(workers, [&](Worker &worker) {
    worker.holdGraph(allHold);
    worker.run(each / 4);
  });
  std::vector<Usage> before = measureMemory(shared.device);
  runAll(workers, [&](Worker &worker) { worker.run(each - each / 4); });
  std::vector<Usage> after = measureMemory(shared.device);

  std::printf("%zu launches were right, of these kernels:\n",
              static_cast<size_t>(each * threadCount));
  for (const std::string &schedule : workers.front().getSchedules())
    std::printf("  %s\n", schedule.c_str());
  reportCache("the device", shared.device);
  reportCache("the evicting device", shared.evictingDevice);
  bool isFlat = true;
  for (size_t i = 0; i < after.size(); ++i) {
    std::printf("%s memory: %.1f MiB, then %.1f\n", after[i].name,
                before[i].mebibytes, after[i].mebibytes);
    isFlat &= after[i].mebibytes - before[i].mebibytes <= after[i].tolerance;
  }
  if (!isFlat)
    fail("memory grew");

  workers.clear();
  shared.problems.clear();
  tenon_program_release(shared.program);
  tenon_device_release(shared.evictingDevice);
  tenon_device_release(shared.device);
}
