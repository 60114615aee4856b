//===- Mock.cpp - What the mocks of CUDA and HIP share --------------------===//

#include "Mock.h"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <unistd.h>
#include <utility>
#include <vector>

using namespace tenon;

namespace {
struct UserObject {
  void (*destroy)(void *);
  void *data;
};
struct Graph {
  uint64_t captureId;
  std::vector<UserObject *> objects;
};
struct Stream {
  uint64_t id = 0;
  Graph *capture = nullptr;
};
struct Gpu {
  int resets = 0;
  std::vector<uint64_t> poolBlocks;
  uint64_t blockBytes = 0;
};
} // namespace

static Stream defaultStream;
static std::atomic<int> activeCaptures = 0;
static std::atomic<uint64_t> nextId = 1;

static std::mutex allocationsMutex;
/// The end of each allocation, by its start.
static std::map<uint64_t, uint64_t, std::greater<>> allocations;

static std::mutex modulesMutex;
static std::set<mock::Module *> modules;

static std::array<Gpu, 2> gpus;

bool mock::isOutOfMemory = false;
bool mock::isQuiet = std::getenv("MOCK_QUIET");
std::atomic<int> mock::launchCount, mock::addressQueryCount,
    mock::tensorMapCount;

void mock::print(const char *format, ...) {
  if (isQuiet)
    return;
  std::va_list values;
  va_start(values, format);
  std::vprintf(format, values);
  va_end(values);
}

bool mock::wasUsedByParent() {
  static const pid_t firstUser = getpid();
  return firstUser != getpid();
}

static Stream &get(void *stream) {
  return stream ? *static_cast<Stream *>(stream) : defaultStream;
}

void *mock::createStream() { return new Stream{nextId++}; }
void mock::destroyStream(void *stream) { delete &get(stream); }
uint64_t mock::getStreamId(void *stream) { return get(stream).id; }

void mock::beginCapture(void *stream) {
  ++activeCaptures;
  get(stream).capture = new Graph{nextId++};
}

void *mock::endCapture(void *stream) {
  --activeCaptures;
  return std::exchange(get(stream).capture, nullptr);
}

bool mock::isAnyStreamCapturing() { return activeCaptures != 0; }
void *mock::getCapture(void *stream) { return get(stream).capture; }

uint64_t mock::getCaptureId(void *graph) {
  return static_cast<Graph *>(graph)->captureId;
}

void *mock::createUserObject(void (*destroy)(void *), void *data) {
  return new UserObject{destroy, data};
}

void mock::moveToGraph(void *graph, void *userObject) {
  static_cast<Graph *>(graph)->objects.push_back(
      static_cast<UserObject *>(userObject));
}

void mock::destroyGraph(void *handle) {
  auto *graph = static_cast<Graph *>(handle);
  for (UserObject *object : graph->objects) {
    object->destroy(object->data);
    delete object;
  }
  delete graph;
}

mock::Module::Module(int gpu) : gpu(gpu) {
  std::lock_guard lock(modulesMutex);
  modules.insert(this);
}

mock::Module::~Module() {
  std::lock_guard lock(modulesMutex);
  modules.erase(this);
}

void mock::reset(int gpu) {
  for (Module *module : std::set(modules))
    if (module->gpu == gpu)
      delete module;
  ++gpus[gpu].resets;
  gpus[gpu].poolBlocks.clear();
}

int mock::countResets(int gpu) { return gpus[gpu].resets; }

void *mock::allocate(size_t bytes) {
  void *memory = std::calloc(bytes, 1);
  auto start = reinterpret_cast<uint64_t>(memory);
  std::lock_guard lock(allocationsMutex);
  allocations[start] = start + bytes;
  return memory;
}

void *mock::allocateOn(int gpu, size_t bytes) {
  print("allocate\n");
  void *memory = allocate(bytes);
  auto &[resets, blocks, blockBytes] = gpus[gpu];
  if (blocks.empty() || bytes == blockBytes) {
    blocks.push_back(reinterpret_cast<uint64_t>(memory));
    blockBytes = bytes;
  }
  return memory;
}

void mock::free(void *memory) {
  std::lock_guard lock(allocationsMutex);
  allocations.erase(reinterpret_cast<uint64_t>(memory));
  std::free(memory);
}

std::optional<uint64_t> mock::findOffset(uint64_t address) {
  std::lock_guard lock(allocationsMutex);
  auto allocation = allocations.lower_bound(address);
  if (allocation == allocations.end() || address > allocation->second)
    return std::nullopt;
  return address - allocation->first;
}

std::optional<uint64_t> mock::findSlot(int gpu, uint64_t address) {
  const auto &[resets, blocks, bytes] = gpus[gpu];
  for (size_t index = 0; index < blocks.size(); ++index)
    if (address - blocks[index] < bytes)
      return index * bytes + address - blocks[index];
  return std::nullopt;
}
