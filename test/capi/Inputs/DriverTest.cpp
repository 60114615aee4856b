//===- DriverTest.cpp - Drives libtenon against a mock of CUDA or HIP -----===//
//
// gpu-drivers.test checks what the mock prints. Given a device's name, it only
// opens that and estimates two calls, for gpu-cards.test.
//
//===----------------------------------------------------------------------===//

#include "Mock.h"

#include "tenon_internal.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

using namespace tenon::mock;

/// One kernel, whose blocks combine their sums through a mailbox.
constexpr std::string_view sum = R"(
func.func @sum(%x: tensor<1024x1024xf32>) -> tensor<f32> {
  %s = tenon.reduce add %x [0, 1] : (tensor<1024x1024xf32>) -> tensor<f32>
  return %s : tensor<f32>
})";

/// Two kernels.
constexpr std::string_view cube = R"(
!square = tensor<1024x1024xf32>
func.func @cube(%x: !square) -> !square {
  %y = tenon.matmul %x, %x : (!square, !square) -> !square
  %z = tenon.matmul %y, %x : (!square, !square) -> !square
  return %z : !square
})";

/// On Hopper, one kernel that takes tensor maps.
constexpr std::string_view halves = R"(
!square = tensor<1024x1024xf16>
func.func @square(%x: !square) -> !square {
  %y = tenon.matmul %x, %x : (!square, !square) -> !square
  return %y : !square
})";

/// More than 2^32 threads.
constexpr std::string_view spread = R"(
!huge = tensor<1048576x1024x1024xf32>
func.func @spread(%x: tensor<1024x1024xf32>) -> !huge {
  %y = tenon.broadcast %x [1, 2] : (tensor<1024x1024xf32>) -> !huge
  return %y : !huge
})";

constexpr std::string_view sumAny = R"(
func.func @sum(%x: tensor<?x?xf32>) -> tensor<f32> {
  %s = tenon.reduce add %x [0, 1] : (tensor<?x?xf32>) -> tensor<f32>
  return %s : tensor<f32>
})";

constexpr std::string_view squareAny = R"(
!square = tensor<?x?xf32>
func.func @square(%x: !square) -> !square {
  %y = tenon.matmul %x, %x : (!square, !square) -> !square
  return %y : !square
})";

static thread_local int allocationCount = 0;

extern "C" {
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
[[gnu::visibility("default")]] void __sanitizer_malloc_hook(void *, size_t) {
  ++allocationCount;
}
#else
void *__libc_malloc(size_t);
[[gnu::visibility("default")]] void *malloc(size_t bytes) noexcept {
  ++allocationCount;
  return __libc_malloc(bytes);
}
#endif
}

static void report(tenon_error *error) {
  std::puts(error ? tenon_error_get_message(error) : "no error");
  tenon_error_release(error);
}

static void must(tenon_error *error) {
  if (!error)
    return;
  std::printf("error: %s\n", tenon_error_get_message(error));
  std::exit(1);
}

/// The mock never touches device memory, so an output may run past its end.
constexpr size_t spacing = 16 << 20;
static char *const memory = static_cast<char *>(allocate(3 * spacing));
constexpr std::array<int64_t, 2> shape = {1024, 1024};

/// The tensors of a call, in the order of their addresses.
struct Call {
  tenon_tensor input = {.data = memory,
                        .location = firstGpu,
                        .ndim = 2,
                        .dtype = {TENON_DTYPE_FLOAT, 32, 1},
                        .shape = shape.data()};
  void *workspace = memory + spacing;
  void *output = memory + 2 * spacing;
};

static tenon_device *open(const char *name = "auto", uint64_t cacheBytes = 0) {
  tenon_device_options options = {.struct_size = sizeof options,
                                  .memory_cache_bytes = cacheBytes};
  tenon_device *device = nullptr;
  must(tenon_device_open(name, &options, &device));
  return device;
}

static tenon_program *parse(std::string_view source) {
  tenon_program *program = nullptr;
  must(tenon_program_parse(source.data(), source.size(), nullptr, &program));
  return program;
}

static tenon_plan *createPlan(tenon_device *device,
                              const tenon_program *program,
                              const Call &call = {}) {
  tenon_plan *plan = nullptr;
  must(tenon_plan_create(device, program, &call.input, 1, nullptr, 0, nullptr,
                         &plan));
  return plan;
}

static tenon_plan *createPlan(tenon_device *device, std::string_view source,
                              const Call &call = {}) {
  tenon_program *program = parse(source);
  tenon_plan *plan = createPlan(device, program, call);
  tenon_program_release(program);
  return plan;
}

/// A plan that alone keeps its device open.
static tenon_plan *createPlan(std::string_view source, const Call &call = {}) {
  tenon_device *device = open();
  tenon_plan *plan = createPlan(device, source, call);
  tenon_device_release(device);
  return plan;
}

static tenon_error *tryLaunch(const tenon_plan *plan, void *stream,
                              const Call &call = {}, bool overlap = false) {
  tenon_tensor output = *tenon_plan_get_output(plan, 0);
  output.data = call.output;
  tenon_launch_options options = {sizeof options, stream, call.workspace,
                                  tenon_plan_get_workspace_size(plan), overlap};
  return tenon_plan_launch(plan, &call.input, 1, &output, 1, &options);
}

static void launch(const tenon_plan *plan, void *stream, const Call &call = {},
                   bool overlap = false) {
  must(tryLaunch(plan, stream, call, overlap));
}

template <typename Body>
static void *captureOn(void *stream, Body body) {
  beginCapture(stream);
  body(stream);
  return endCapture(stream);
}

template <typename Body>
static void *capture(Body body) {
  void *stream = createStream();
  void *graph = captureOn(stream, body);
  destroyStream(stream);
  return graph;
}

static void reopenDevice() { tenon_device_release(open()); }

static void testForkBeforeFirstUse() {
  std::puts("== a child of a process that has compiled, but used no GPU");
  tenon_device *simulator = open("sim");
  Call onHost;
  onHost.input.location = tenon_device_get_location(simulator);
  tenon_plan_release(createPlan(simulator, sum, onHost));
  tenon_device_release(simulator);

  std::fflush(stdout);
  if (fork() == 0) {
    launch(createPlan(sum), nullptr);
    std::fflush(stdout);
    _exit(0);
  }
  int status = 0;
  wait(&status);
  std::printf("the child's status is %d\n", status);
}

static void testWholeLifeInsideCapture() {
  std::puts("== all inside a capture");
  void *graph = capture([](void *stream) {
    tenon_plan *plan = createPlan(sum);
    launch(plan, stream);
    launch(plan, stream);
    tenon_plan_release(plan);
  });
  reopenDevice();
  std::puts("== the graph dies");
  destroyGraph(graph);
  reopenDevice();
}

static void testSlots() {
  std::puts("== a slot for each stream and graph");
  tenon_plan *plan = createPlan(sum);
  launch(plan, nullptr);
  launch(plan, nullptr);
  destroyGraph(capture([&](void *stream) { launch(plan, stream); }));

  if (firstGpu.type == TENON_LOCATION_HIP) {
    std::puts("== the per-thread stream");
    launch(plan, reinterpret_cast<void *>(2));
  }

  std::puts("== many streams");
  std::vector<void *> streams(200);
  for (void *&stream : streams) {
    stream = createStream();
    launch(plan, stream);
  }
  for (void *stream : streams)
    destroyStream(stream);
  std::puts("== graphs still get a slot");
  destroyGraph(capture([&](void *stream) { launch(plan, stream); }));
  tenon_plan_release(plan);
}

static Call withWorkspace(size_t index) {
  return {.workspace = memory + spacing + index * (16 << 10)};
}

/// The mock has no edges. Nothing that Tenon does may depend on them, since a
/// graph's owner can change them later.
static void testWorkspacesInGraphs() {
  tenon_plan *plan = createPlan(sum);
  // HIP reports no graph's end, so only the same stream gets its slots again.
  void *reused = createStream();
  auto captureWith = [&](size_t count) {
    return captureOn(reused, [&](void *stream) {
      for (size_t index = 0; index < count; ++index)
        launch(plan, stream, withWorkspace(index));
    });
  };
  std::puts("== one stream, whose launches may be made parallel");
  void *parallel = capture([&](void *stream) {
    for (size_t index : {0, 1, 0})
      launch(plan, stream, withWorkspace(index));
  });
  std::puts("== more workspaces than the pool has slots");
  void *large = captureWith(300);
  std::puts("== their slots serve again");
  destroyGraph(large);
  large = captureWith(300);

  std::puts("== no memory for more");
  isOutOfMemory = true;
  destroyGraph(captureWith(600));
  isOutOfMemory = false;
  for (void *graph : {parallel, large})
    destroyGraph(graph);
  destroyStream(reused);
  tenon_plan_release(plan);
}

static void testKeepingWithGraphs() {
  tenon_device *device = open();
  auto keep = [&](void *stream) {
    must(tenon_internal_keep_with_graph(device, stream, memory,
                                        [](void *) { std::puts("release"); }));
  };
  std::puts("== an object for no graph");
  keep(nullptr);
  std::puts("== an object for a graph");
  void *graph = capture(keep);
  std::puts("== that graph dies");
  destroyGraph(graph);
  tenon_device_release(device);
}

static void testReset() {
  tenon_device *device = open();
  tenon_plan *plan = createPlan(device, sum);
  void *graph = capture([&](void *stream) { launch(plan, stream); });
  tenon_plan_release(createPlan(cube)); // Its modules wait to be unloaded.

  std::puts("== a reset");
  reset(0);
  report(tryLaunch(plan, nullptr));
  tenon_plan *fresh = createPlan(sum);
  launch(fresh, nullptr);

  std::puts("== old handles, now that the GPU works again");
  report(tryLaunch(plan, nullptr));
  Call call;
  tenon_program *program = parse(cube);
  tenon_plan *refused = nullptr;
  report(tenon_plan_create(device, program, &call.input, 1, nullptr, 0, nullptr,
                           &refused));
  destroyGraph(graph);
  tenon_program_release(program);
  tenon_plan_release(plan);
  tenon_device_release(device);
  reopenDevice();
  launch(fresh, nullptr);
  tenon_plan_release(fresh);
}

static void testOverlap() {
  tenon_plan *plan = createPlan(cube);
  std::puts("== overlap");
  launch(plan, nullptr);
  launch(plan, nullptr, {}, /*overlap=*/true);
  tenon_plan_release(plan);
}

static void testHugeGrid() {
  tenon_plan *plan = createPlan(spread);
  std::puts("== a huge grid");
  report(tryLaunch(plan, nullptr));
  tenon_plan_release(plan);
}

static void testEviction() {
  reopenDevice();
  std::puts("== a graph outlives its plan's place in the caches");
  tenon_device *device = open("auto", /*cacheBytes=*/1);
  tenon_plan *plan = createPlan(device, sum);
  void *graph = capture([&](void *stream) { launch(plan, stream); });
  tenon_plan_release(plan);

  auto evictWith = [&](const char *kind) {
    std::string source(sum);
    source.replace(source.find("add"), 3, kind);
    tenon_plan_release(createPlan(device, source));
  };
  evictWith("max");
  evictWith("min");
  std::puts("== its graph dies");
  destroyGraph(graph);
  evictWith("mul");
  tenon_device_release(device);
}

static void testHostMemory() {
  tenon_plan *plan = createPlan(sum);
  std::puts("== host memory with the label of a GPU");
  std::vector<float> onHost(1024 * 1024);
  Call input, output{.output = onHost.data()},
      workspace{.workspace = onHost.data()};
  input.input.data = onHost.data();
  for (const Call &call : {input, output, workspace})
    report(tryLaunch(plan, nullptr, call));
  tenon_plan_release(plan);
}

static void testTensorMaps() {
  Call first;
  first.input.dtype.bits = 16;
  Call second = first;
  second.input.byte_offset = 4096;
  tenon_plan *plan = createPlan(halves, first);
  std::puts("== tensor maps");
  for (const Call &call : {first, second, first}) {
    tensorMapCount = 0;
    launch(plan, nullptr, call);
    std::printf("%d encoded\n", tensorMapCount.load());
  }
  tenon_plan_release(plan);
}

static void testWarmCalls() {
  isQuiet = true;
  tenon_device *device = open();
  for (std::string_view source : {sum, cube, halves}) {
    tenon_program *program = parse(source);
    Call call;
    call.input.dtype = tenon_program_get_input(program, 0)->dtype;
    auto planAndLaunch = [&] {
      tenon_plan *plan = createPlan(device, program, call);
      launch(plan, nullptr, call);
      tenon_plan_release(plan);
    };
    allocationCount = 0;
    planAndLaunch();
    bool coldAllocates = allocationCount > 0;
    allocationCount = addressQueryCount = 0;
    planAndLaunch();
    std::printf("a cold call allocates: %d; a warm one: %d, and asks about %d "
                "addresses\n",
                coldAllocates, allocationCount, addressQueryCount.load());
    tenon_program_release(program);
  }
  tenon_device_release(device);
}

/// The mock refuses a kernel unless its GPU is the thread's current one.
static void testThreadsAndDevices() {
  isQuiet = true;
  launchCount = 0;
  std::array devices = {open(), open(secondGpu)};
  tenon_program *program = parse(sum);
  std::atomic<int> restored = 0;
  std::vector<std::jthread> threads;
  for (int first = 0; first < 8; ++first)
    threads.emplace_back([&, first] {
      std::array streams = {createStream(), createStream()};
      for (int turn = first; turn < first + 100; ++turn) {
        Call call;
        call.input.location = tenon_device_get_location(devices[turn % 2]);
        tenon_plan *plan = createPlan(devices[turn % 2], program, call);
        launch(plan, streams[turn % 2], call);
        tenon_plan_release(plan);
      }
      for (void *stream : streams)
        destroyStream(stream);
      restored += isThreadRestored();
    });
  threads.clear();
  std::printf("%d launches, and %d new threads are as they were\n",
              launchCount.load(), restored.load());

  tenon_plan *plan = createPlan(devices[0], program);
  Call elsewhere;
  elsewhere.input.location = tenon_device_get_location(devices[1]);
  report(tryLaunch(plan, nullptr, elsewhere));
  tenon_plan_release(plan);
  tenon_program_release(program);
  for (tenon_device *device : devices)
    tenon_device_release(device);
}

/// What 4 GB take to read, and a product of 2 teraflops.
static void printEstimates(tenon_device *device) {
  constexpr std::array<int64_t, 2> tall = {1'000'000, 1000};
  constexpr std::array<int64_t, 2> square = {10'000, 10'000};
  for (auto [source, sizes] :
       {std::pair{sumAny, &tall}, {squareAny, &square}}) {
    tenon_program *program = parse(source);
    Call call;
    call.input.location = tenon_device_get_location(device);
    call.input.shape = sizes->data();
    tenon_estimate cost = {.struct_size = sizeof cost};
    must(tenon_program_estimate(device, program, &call.input, 1, nullptr, 0,
                                &cost));
    std::printf(", %.0f us", cost.microseconds);
    tenon_program_release(program);
  }
  std::puts("");
}

static void describeDevice(const char *name) {
  isQuiet = true;
  tenon_device *device = nullptr;
  if (tenon_error *error = tenon_device_open(name, nullptr, &device)) {
    if (tenon_error_get_code(error) == TENON_ERROR_UNSUPPORTED)
      std::printf("unsupported: ");
    return report(error);
  }
  std::printf("%s", tenon_device_get_name(device));
  printEstimates(device);
  tenon_device_release(device);
}

int main(int argc, char **argv) {
  if (argc > 1) {
    isOutOfMemory = argc > 2 && std::string_view(argv[2]) == "--no-memory";
    describeDevice(argv[1]);
    return 0;
  }

  testForkBeforeFirstUse();
  testWholeLifeInsideCapture();
  testSlots();
  testOverlap();
  testHugeGrid();
  testEviction();
  testHostMemory();
  if (firstGpu.type == TENON_LOCATION_CUDA)
    testTensorMaps();
  testWarmCalls();
  testThreadsAndDevices();
  isQuiet = false;
  testWorkspacesInGraphs();
  testKeepingWithGraphs();
  testReset();

  std::puts(isThreadRestored() ? "the thread is as it was" : "it has changed");
  tenon_device *device = nullptr;
  report(tenon_device_open(absentGpu, nullptr, &device));
}
