//===- Mock.h - What the mocks of CUDA and HIP share ------------*- C++ -*-===//
//
// A mock has two GPUs, runs nothing, and prints what it is asked unless it is
// quiet, which MOCK_QUIET in the environment makes it from the start.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_TEST_CAPI_INPUTS_MOCK_H
#define TENON_TEST_CAPI_INPUTS_MOCK_H

#include "tenon/tenon.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
namespace tenon::mock {

extern bool isQuiet;
[[gnu::format(printf, 1, 2)]] void print(const char *format, ...);

extern std::atomic<int> launchCount, addressQueryCount, tensorMapCount;

/// Whether the library was first used before this process was forked. Neither
/// vendor's works then.
bool wasUsedByParent();

// Streams, graphs and user objects. The vendors' handles point at the same
// objects, and a null stream is the default one.

void *createStream();
void destroyStream(void *stream);
uint64_t getStreamId(void *stream);

void beginCapture(void *stream);
void *endCapture(void *stream);
bool isAnyStreamCapturing();
/// The graph that `stream` is being captured into, or null.
void *getCapture(void *stream);
uint64_t getCaptureId(void *graph);

void *createUserObject(void (*destroy)(void *), void *data);
void moveToGraph(void *graph, void *userObject);
void destroyGraph(void *graph);

/// The base of each vendor's modules.
struct Module {
  explicit Module(int gpu);
  virtual ~Module();

  const int gpu;
};

/// Ends the life of every module and pool on `gpu`.
void reset(int gpu);
/// How often that has happened.
int countResets(int gpu);

// Device memory, which is the host's.

extern bool isOutOfMemory;

void *allocate(size_t bytes);
/// For the library under test, whose first request on each GPU is for its pool
/// of mailboxes. Later ones of that size extend the pool.
void *allocateOn(int gpu, size_t bytes);
void free(void *memory);
/// Where `address` is in an allocation, if it is in one or at its end.
std::optional<uint64_t> findOffset(uint64_t address);
/// Likewise, in the pool of `gpu`.
std::optional<uint64_t> findSlot(int gpu, uint64_t address);

// Each mock defines these.

extern const tenon_location firstGpu;
extern const char *const secondGpu, *const absentGpu;
/// Whether the thread has the same GPU current as at the start.
bool isThreadRestored();

} // namespace tenon::mock
#pragma GCC visibility pop

#endif // TENON_TEST_CAPI_INPUTS_MOCK_H
