//===- RealCudaTest.cpp - What the mock can only assume of CUDA -----------===//
//
// tenon-real-cuda-test cuda[:N]
//
//===----------------------------------------------------------------------===//

#include "Gemm.h"

#include <algorithm>
#include <sys/wait.h>
#include <unistd.h>

using namespace tenon::harness;

constexpr uint16_t halfOne = 0x3c00;
static const char *deviceName;
static tenon_program *program;

static void expect(bool holds, const char *what) {
  std::printf("%s: %s\n", holds ? "ok" : "FAILED", what);
  if (!holds)
    fail(what);
}

static tenon_device *open(uint64_t cacheBytes = 0) {
  tenon_device_options options = {.struct_size = sizeof options,
                                  .memory_cache_bytes = cacheBytes};
  tenon_device *device = nullptr;
  must(tenon_device_open(deviceName, &options, &device));
  return device;
}

namespace {
/// A product of ones, so that each launch adds k to each element.
struct Ones {
  Ones(tenon_device *device, int64_t m, int64_t n, int64_t k)
      : a(device, std::vector(m * k, halfOne)),
        b(device, std::vector(k * n, halfOne)),
        c(device, std::vector<float>(m * n)),
        workspace(device, std::vector<char>(workspaceBytes)),
        gemm{m, n, k, {k, 1}, a.data(), b.data(), c.data()},
        options{sizeof options, createStream(device), workspace.data(),
                workspace.size()} {}

  void launch(tenon_device *device) { gemm.run(device, program, options); }

  bool wasLaunched(int times) const {
    Cuda("cuStreamSynchronize")(options.stream);
    return std::ranges::all_of(
        c.read(), [&](float sum) { return sum == float(times * gemm.k); });
  }

  Array<uint16_t> a, b;
  Array<float> c;
  Array<char> workspace;
  Gemm gemm;
  tenon_launch_options options;
};
} // namespace

static void replay(void *graph, void *stream, int times) {
  void *executable = nullptr;
  Cuda("cuGraphInstantiateWithFlags")(&executable, graph, 0ULL);
  for (int i = 0; i < times; ++i)
    Cuda("cuGraphLaunch")(executable, stream);
  Cuda("cuGraphExecDestroy")(executable);
}

static void testForkBeforeFirstUse() {
  if (fork() == 0) {
    tenon_device *device = open();
    Ones dot(device, 1, 1, 1 << 20);
    dot.launch(device);
    Current current(device);
    _exit(dot.wasLaunched(1) ? 0 : 1);
  }
  int status = 0;
  wait(&status);
  expect(status == 0, "a child launches a program that its parent parsed");
}

static void testGraphOutlivesEverything(tenon_device *device) {
  for (auto [m, n, k] : {std::array{1, 1, 1 << 20}, {1024, 1024, 1024}}) {
    Ones captured(device, m, n, k), other(device, 100, 1, 100),
        third(device, 100, 1, 1);
    tenon_device *evicting = open(/*cacheBytes=*/1);
    // Kernels are loaded, evicted and unloaded while the capture is open.
    void *graph = capture(device, captured.options.stream, [&] {
      captured.launch(evicting);
      for (Ones *ones : {&other, &third, &other})
        ones->launch(evicting);
    });
    tenon_device_release(evicting);
    tenon_device_release(open());
    replay(graph, captured.options.stream, 3);
    Cuda("cuGraphDestroy")(graph);
    expect(captured.wasLaunched(3) && other.wasLaunched(2),
           "a graph outlives its plan's eviction, and its device");
  }
}

static void testUnloadingWaits(tenon_device *device) {
  constexpr int launches = 200; // Tens of milliseconds.
  Ones product(device, 4096, 4096, 4096);
  Cuda query("cuStreamQuery");
  tenon_device *brief = open();
  for (int i = 0; i < launches; ++i)
    product.launch(brief);
  tenon_device_release(brief);
  expect(query.call(product.options.stream) != 0,
         "releasing a device does not wait for its launches");
  tenon_device_release(open());
  expect(query.call(product.options.stream) == 0,
         "unloading their kernel does");
  expect(product.wasLaunched(launches), "and they all ran");
}

static void testKindsOfMemory(tenon_device *device) {
  Ones matvec(device, 64, 1, 64);
  std::vector ones(matvec.a.size(), halfOne);
  size_t bytes = ones.size() * sizeof halfOne;

  matvec.gemm.a = ones.data();
  tenon_error *error = matvec.gemm.tryRun(device, program, matvec.options);
  expect(error && tenon_error_get_code(error) == TENON_ERROR_INVALID_ARGUMENT &&
             matvec.wasLaunched(0),
         "pageable memory is refused");
  tenon_error_release(error);

  constexpr unsigned attachGlobal = 1;
  void *pinned = nullptr, *managed = nullptr;
  Cuda("cuMemAllocHost_v2")(&pinned, bytes);
  Cuda("cuMemAllocManaged")(&managed, bytes, attachGlobal);
  Cuda("cuMemHostRegister_v2")(ones.data(), bytes, 0U);
  for (void *memory : {pinned, managed})
    std::ranges::copy(ones, static_cast<uint16_t *>(memory));
  for (void *memory : {pinned, managed, static_cast<void *>(ones.data())}) {
    matvec.gemm.a = memory;
    matvec.launch(device);
  }
  expect(matvec.wasLaunched(3), "pinned, managed and registered memory work");
  Cuda("cuMemHostUnregister")(ones.data());

  void *stream = matvec.options.stream;
  auto launchOnTemporary = [&] {
    Cuda("cuMemAllocAsync")(&matvec.gemm.a, bytes, stream);
    Cuda("cuMemsetD16Async")(matvec.gemm.a, halfOne, ones.size(), stream);
    matvec.launch(device);
    Cuda("cuMemFreeAsync")(matvec.gemm.a, stream);
  };
  launchOnTemporary();
  replay(capture(device, stream, launchOnTemporary), stream, 1);
  expect(matvec.wasLaunched(5), "so does a stream's, and a graph's own");
}

int main(int argc, char **argv) {
  if (argc != 2)
    fail("usage: tenon-real-cuda-test cuda[:N]");
  deviceName = argv[1];
  program = parseGemm();
  testForkBeforeFirstUse();

  tenon_device *device = open();
  Current current(device);
  testGraphOutlivesEverything(device);
  testKindsOfMemory(device);
  testUnloadingWaits(device);
}
