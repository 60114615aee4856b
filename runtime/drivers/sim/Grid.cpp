//===- Grid.cpp - Runs the threads of one kernel --------------------------===//
//
// Each subgroup runs all the way to the next barrier before another starts, and
// each lane all the way to the next op that needs its neighbours. No order
// exposes a missing barrier more surely.
//
//===----------------------------------------------------------------------===//

#include "Grid.h"

#include "CopyQueue.h"
#include "Interruption.h"
#include "Loader.h"
#include "Matrices.h"
#include "MemoryMap.h"
#include "tenon/Plan/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <map>

using namespace tenon;
using namespace tenon::sim;
using llvm::Error;

/// No other block runs meanwhile, so a block that polls this often is stuck.
constexpr uint64_t maxPolls = 1 << 24;

namespace {
struct RunningThread : Thread {
  Stop stop;
  CopyQueue copies;

  bool isBeside(const RunningThread &other) const {
    return stop == other.stop && (stop == Stop::Exit || place == other.place);
  }
};
using Threads = llvm::MutableArrayRef<RunningThread>;
using Lanes = llvm::ArrayRef<Thread *>;

class GridRunner {
public:
  GridRunner(const Call &call, const Dispatch &dispatch, int subgroupSize,
             Conditions conditions);

  Error run();

private:
  /// Of `count` things, the one whose turn is number `turn`.
  uint64_t pick(uint64_t turn, uint64_t count) const {
    return conditions.isReversed ? count - 1 - turn : turn;
  }
  Error fault(const Thread &thread, const llvm::Twine &what) const;
  Error checkTogether(Threads group) const;
  Error check(const Thread &thread, const Access &access) const;
  Error checkShared(const Thread &thread, const void *address, uint32_t bytes,
                    bool isStore) const;
  Error startCopy(RunningThread &thread);
  Error runThread(RunningThread &thread);
  Error shuffle(Lanes lanes) const;
  Error multiply(Lanes lanes);
  Error load(Lanes lanes) const;
  Error cooperate(Threads subgroup);
  Error runSubgroup(Threads lanes);
  Error runBlock(uint32_t x, uint32_t y);

  const Call &call;
  const Dispatch &dispatch;
  const Kernel &kernel;
  size_t subgroupSize;
  Conditions conditions;
  std::vector<std::byte> frames, sharedStorage;
  Region shared;
  MemoryMap memory;
  std::vector<RunningThread> threads;
  std::map<uint32_t, Multiplier> multipliers; ///< By instruction.
  uint64_t polls = 0;                         ///< In the current block.
};
} // namespace

static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16,
              "kernels count on the alignment of shared memory");

GridRunner::GridRunner(const Call &call, const Dispatch &dispatch,
                       int subgroupSize, Conditions conditions)
    : call(call), dispatch(dispatch),
      kernel(static_cast<const Kernel &>(*dispatch.kernel)),
      subgroupSize(subgroupSize), conditions(conditions),
      frames(dispatch.threads * kernel.frameBytes),
      // Even empty shared memory needs an address, to be named in a fault.
      sharedStorage(std::max(dispatch.sharedBytes, 16)),
      shared(sharedStorage.data(), dispatch.sharedBytes),
      memory(call, dispatch, shared), threads(dispatch.threads) {
  for (auto [id, thread] : llvm::enumerate(threads)) {
    thread.arguments = dispatch.arguments.data();
    thread.shared = shared.data();
    thread.frame = frames.data() + id * kernel.frameBytes;
    thread.threadId = id;
    thread.context = &memory;
    thread.mayAccess = [](const Thread *self) {
      return static_cast<const MemoryMap *>(self->context)
          ->allows(self->access);
    };
  }
}

Error GridRunner::fault(const Thread &thread, const llvm::Twine &what) const {
  return makeError(ErrorKind::Internal,
                   llvm::formatv("kernel {0}, block ({1}, {2}): thread {3} {4}",
                                 kernel.name, thread.blockX, thread.blockY,
                                 thread.threadId, what.str()));
}

static std::string describeStop(const RunningThread &thread) {
  if (thread.stop == Stop::Exit)
    return "has exited";
  return llvm::formatv("waits at a {0} (stop {1})",
                       thread.stop == Stop::Barrier   ? "barrier"
                       : thread.stop == Stop::Shuffle ? "shuffle"
                                                      : "matrix instruction",
                       thread.place);
}

Error GridRunner::checkTogether(Threads group) const {
  const RunningThread &first = group.front();
  for (const RunningThread &thread : group)
    if (!thread.isBeside(first))
      return fault(thread, llvm::formatv("{0}, but thread {1} {2}",
                                         describeStop(thread), first.threadId,
                                         describeStop(first)));
  return Error::success();
}

Error GridRunner::check(const Thread &thread, const Access &access) const {
  if (memory.allows(access))
    return Error::success();
  return fault(thread, memory.describeFault(access));
}

Error GridRunner::checkShared(const Thread &thread, const void *address,
                              uint32_t bytes, bool isStore) const {
  return check(thread, {.address = reinterpret_cast<uintptr_t>(address),
                        .origin = reinterpret_cast<uintptr_t>(shared.data()),
                        .bytes = bytes,
                        .alignment = bytes,
                        .isStore = isStore});
}

Error GridRunner::startCopy(RunningThread &thread) {
  const Copy &copy = thread.copy;
  if (copy.valid > copy.bytes)
    return fault(thread,
                 llvm::formatv("copies {0} bytes, of which {1} are valid",
                               copy.bytes, static_cast<int32_t>(copy.valid)));
  if (Error error =
          check(thread, {.address = reinterpret_cast<uintptr_t>(copy.source),
                         .origin = thread.access.origin,
                         .constantBytes = thread.access.constantBytes,
                         .bytes = copy.valid == 0 ? 0 : copy.bytes,
                         .alignment = copy.bytes}))
    return error;
  if (Error error =
          checkShared(thread, copy.destination, copy.bytes, /*isStore=*/true))
    return error;
  thread.copies.start(copy, conditions.poison);
  return Error::success();
}

/// Until it exits or needs other threads.
Error GridRunner::runThread(RunningThread &thread) {
  while (true) {
    switch (thread.stop = kernel.entry(&thread)) {
    case Stop::Poll:
      if (++polls > maxPolls)
        return fault(thread, "hangs, polling for a word that is never posted");
      break;
    case Stop::Copy:
      if (Error error = startCopy(thread))
        return error;
      break;
    case Stop::Commit:
      thread.copies.commit();
      break;
    case Stop::Wait:
      thread.copies.wait(thread.pendingGroups);
      break;
    case Stop::Fault:
      return fault(thread, memory.describeFault(thread.access));
    default:
      if (thread.stop == Stop::Exit && !thread.copies.empty())
        return fault(thread, "exits with copies in flight");
      return Error::success();
    }
  }
}

Error GridRunner::shuffle(Lanes lanes) const {
  for (auto [index, lane] : llvm::enumerate(lanes)) {
    size_t partner = index ^ lane->shuffle.laneMask;
    if (partner >= subgroupSize)
      return fault(*lane, llvm::formatv("shuffles with lane {0} of {1}",
                                        partner, subgroupSize));
    lane->results[0] = lanes[partner]->shuffle.word;
  }
  return Error::success();
}

Error GridRunner::multiply(Lanes lanes) {
  uint32_t index = lanes.front()->multiply.instruction;
  Multiplier &multiplier =
      multipliers.try_emplace(index, getMatrixInstructions()[index])
          .first->second;
  if (const Thread *odd = multiplier.run(lanes))
    return fault(*odd, "does not pass the same factor as the lane it copies");
  return Error::success();
}

Error GridRunner::load(Lanes lanes) const {
  size_t count = lanes.front()->loadMatrices.count;
  for (const Thread *lane : lanes.take_front(8 * count))
    if (Error error =
            checkShared(*lane, lane->loadMatrices.row, 16, /*isStore=*/false))
      return error;
  loadMatrices(lanes);
  return Error::success();
}

Error GridRunner::cooperate(Threads subgroup) {
  Stop stop = subgroup.front().stop;
  if (subgroup.size() != subgroupSize)
    return fault(subgroup.front(),
                 llvm::formatv("{0} in a subgroup of only {1} threads",
                               stop == Stop::Shuffle
                                   ? "shuffles"
                                   : "runs a matrix instruction",
                               subgroup.size()));
  llvm::SmallVector<Thread *, 64> lanes(llvm::make_pointer_range(subgroup));
  if (stop == Stop::Shuffle)
    return shuffle(lanes);
  return stop == Stop::Multiply ? multiply(lanes) : load(lanes);
}

/// Until it exits or reaches a barrier.
Error GridRunner::runSubgroup(Threads lanes) {
  while (true) {
    if (Error error = checkInterruption(call))
      return error;
    for (size_t turn = 0; turn < lanes.size(); ++turn)
      if (Error error = runThread(lanes[pick(turn, lanes.size())]))
        return error;
    if (Error error = checkTogether(lanes))
      return error;
    if (lanes.front().stop == Stop::Exit || lanes.front().stop == Stop::Barrier)
      return Error::success();
    if (Error error = cooperate(lanes))
      return error;
  }
}

Error GridRunner::runBlock(uint32_t x, uint32_t y) {
  std::ranges::fill(shared, conditions.poison);
  polls = 0;
  for (Thread &thread : threads) {
    thread.blockX = x;
    thread.blockY = y;
    thread.place = 0;
  }

  size_t subgroups = llvm::divideCeil(threads.size(), subgroupSize);
  while (true) {
    for (size_t turn = 0; turn < subgroups; ++turn)
      if (Error error =
              runSubgroup(Threads(threads)
                              .drop_front(pick(turn, subgroups) * subgroupSize)
                              .take_front(subgroupSize)))
        return error;
    if (Error error = checkTogether(threads))
      return error;
    if (threads.front().stop == Stop::Exit)
      return Error::success();
  }
}

Error GridRunner::run() {
  auto [width, height] = dispatch.grid;
  for (uint32_t y = 0; y < height; ++y)
    for (uint32_t x = 0; x < width; ++x)
      if (Error error = runBlock(pick(x, width), pick(y, height)))
        return error;
  return Error::success();
}

Error sim::runGrid(const Call &call, const Dispatch &dispatch, int subgroupSize,
                   Conditions conditions) {
  return GridRunner(call, dispatch, subgroupSize, conditions).run();
}
