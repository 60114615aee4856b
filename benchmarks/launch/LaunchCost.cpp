//===- LaunchCost.cpp - What a warm call adds to the driver's launch ------===//
//
// tenon-launch-cost [cuda:N]
//
// Times tenon_plan_create, tenon_plan_launch and tenon_plan_release on the
// host, against cuLaunchKernel of the same kernels with ready-made arguments,
// which it reads out of a captured graph. It fails if Tenon adds over 1 us.
//
//===----------------------------------------------------------------------===//

#include "Gemm.h"

#include <algorithm>
#include <chrono>

using namespace tenon::harness;

constexpr double allowedMicroseconds = 1;
/// A batch is too short to fill the driver's queue, so no launch has to wait.
constexpr int batchLength = 100, batchCount = 201;

namespace {
struct Case {
  const char *name;
  int64_t m, n, k;
};

/// Laid out like CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  void *function;
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  void **parameters, **extra;
  void *kernel, *context;
};
} // namespace

static std::vector<KernelNode> getKernels(void *graph) {
  std::array<void *, 8> nodes{};
  size_t count = nodes.size();
  Cuda("cuGraphGetNodes")(graph, nodes.data(), &count);
  std::vector<KernelNode> kernels(count);
  for (size_t i = 0; i < count; ++i)
    Cuda("cuGraphKernelNodeGetParams_v2")(nodes[i], &kernels[i]);
  return kernels;
}

/// The host's microseconds for each call of a batch.
template <typename Call>
static double timeBatch(void *stream, Call call) {
  Cuda("cuStreamSynchronize")(stream);
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < batchLength; ++i)
    call();
  std::chrono::duration<double, std::micro> elapsed =
      std::chrono::steady_clock::now() - start;
  return elapsed.count() / batchLength;
}

static double getMedian(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

/// Prints a row of the table, and returns the microseconds that Tenon adds.
static double measure(tenon_device *device, const tenon_program *program,
                      const tenon_launch_options &options, const Case &sizes) {
  auto [name, m, n, k] = sizes;
  Array a(device, std::vector<uint16_t>(m * k));
  Array b(device, std::vector<uint16_t>(k * n));
  Array c(device, std::vector<float>(m * n));
  Gemm gemm{m, n, k, {k, 1}, a.data(), b.data(), c.data()};
  auto callTenon = [&] { gemm.run(device, program, options); };

  std::string schedule;
  gemm.schedule = &schedule;
  void *graph = capture(device, options.stream, callTenon);
  gemm.schedule = nullptr;
  std::vector<KernelNode> kernels = getKernels(graph);
  Cuda launch("cuLaunchKernel");
  auto callDriver = [&] {
    for (const KernelNode &node : kernels)
      launch(node.function, node.grid[0], node.grid[1], node.grid[2],
             node.block[0], node.block[1], node.block[2], node.sharedBytes,
             options.stream, node.parameters, node.extra);
  };

  std::vector<double> driverTimes, tenonTimes;
  for (int batch = 0; batch < batchCount; ++batch) {
    driverTimes.push_back(timeBatch(options.stream, callDriver));
    tenonTimes.push_back(timeBatch(options.stream, callTenon));
  }
  Cuda("cuStreamSynchronize")(options.stream);
  Cuda("cuGraphDestroy")(graph);

  double driver = getMedian(driverTimes), tenon = getMedian(tenonTimes);
  std::printf("%-16s %7zu %9.2f %9.2f %9.2f  %s\n", name, kernels.size(),
              driver, tenon, tenon - driver,
              schedule.substr(0, schedule.find('<')).c_str());
  return tenon - driver;
}

int main(int argc, char **argv) {
  tenon_device *device = nullptr;
  must(tenon_device_open(argc > 1 ? argv[1] : "cuda", nullptr, &device));
  if (!isCuda(device))
    fail("this benchmark needs an NVIDIA GPU");
  Current current(device);
  tenon_program *program = parseGemm();
  Array workspace(device, std::vector<char>(workspaceBytes));
  tenon_launch_options options = {sizeof options, createStream(device),
                                  workspace.data(), workspace.size()};

  std::puts("case             kernels driver us  tenon us  added us  schedule");
  double worst = 0;
  for (const Case &sizes : {Case{"scaling", 4096, 1, 1},
                            {"matvec", 1024, 1, 1024},
                            {"split dot", 1, 1, 1 << 20},
                            {"large product", 1024, 1024, 1024},
                            {"long product", 64, 64, 16384}})
    worst = std::max(worst, measure(device, program, options, sizes));
  if (worst > allowedMicroseconds)
    fail("Tenon adds more than 1 us to a launch");
}
