//===- Grid.cpp - Runs the threads of one kernel --------------------------===//
//
// The blocks of a cluster stand in a fixed order, as do the subgroups of a
// block, and the first that can go on always does. So a subgroup runs all the
// way to the next barrier before another starts, and a lane all the way to the
// next op that needs its neighbours. A producer is as late as it can be in one
// direction, and as early in the other. No order exposes a missing barrier more
// surely.
//
//===----------------------------------------------------------------------===//

#include "Grid.h"

#include "Cluster.h"
#include "Interruption.h"
#include "Misuse.h"

#include "llvm/ADT/StringExtras.h"

using namespace tenon;
using namespace tenon::sim;
using llvm::Error;
using llvm::Expected;
using State = Subgroup::State;

namespace {
class GridRunner {
public:
  GridRunner(const Call &call, const Dispatch &dispatch, int subgroupSize,
             Conditions conditions)
      : call(call), dispatch(dispatch),
        kernel(static_cast<const Kernel &>(*dispatch.kernel)),
        conditions(conditions),
        cluster(call, dispatch, subgroupSize, conditions) {}

  Error run();

private:
  /// Of `count` things, the one whose turn is number `turn`.
  uint64_t pick(uint64_t turn, uint64_t count) const {
    return conditions.isReversed ? count - 1 - turn : turn;
  }
  /// Of the `things` that satisfy `predicate`, the one whose turn is first.
  template <typename Things, typename Predicate>
  auto *pickFirst(Things &&things, Predicate predicate) const {
    for (size_t turn = 0; turn < things.size(); ++turn)
      if (auto &thing = things[pick(turn, things.size())]; predicate(thing))
        return &thing;
    return decltype(things.data()){};
  }
  Error blame(const Thread &thread, Error error) const;
  Error checkTogether(Threads group) const;
  Error explainDeadlock();

  Error runThread(RunningThread &thread);
  Error runSubgroup(Subgroup &subgroup);
  Error joinWarpgroup(const RunningThread &thread);
  Error step(Block &block);
  Error runCluster();

  const Call &call;
  const Dispatch &dispatch;
  const Kernel &kernel;
  Conditions conditions;
  Cluster cluster;
};
} // namespace

//===----------------------------------------------------------------------===//
// Faults
//===----------------------------------------------------------------------===//

Error GridRunner::blame(const Thread &thread, Error error) const {
  return misuse("kernel {0}, block ({1}, {2}): thread {3} {4}", kernel.name,
                thread.blockX, thread.blockY, thread.threadId,
                toString(std::move(error)));
}

static std::string describeStop(const RunningThread &thread) {
  auto at = [&](const char *what) -> std::string {
    return llvm::formatv("waits at a {0} (stop {1})", what, thread.place);
  };
  switch (thread.stop) {
  case Stop::Exit:
    return "has exited";
  case Stop::Barrier:
    return at("barrier");
  case Stop::ClusterBarrier:
    return at("cluster barrier");
  case Stop::Shuffle:
    return at("shuffle");
  case Stop::Elect:
  case Stop::SubgroupBarrier:
    return at("barrier of its subgroup");
  case Stop::SetRegisters:
    return at("change of registers");
  default:
    return at("matrix instruction");
  }
}

Error GridRunner::checkTogether(Threads group) const {
  const RunningThread &first = group.front();
  for (const RunningThread &thread : group)
    if (thread.stop != first.stop ||
        (thread.stop != Stop::Exit && thread.place != first.place))
      return blame(
          thread,
          misuse("{0}, but thread {1}{2} {3}", describeStop(thread),
                 first.threadId,
                 thread.block == first.block ? "" : " of the first block",
                 describeStop(first)));
  return Error::success();
}

/// Fails unless all of a cluster that cannot go on are at one stop. A phase
/// that lacks only bytes is likelier to be the cause than those that wait for
/// it.
Error GridRunner::explainDeadlock() {
  std::vector<std::string> lacks;
  const Thread *first = nullptr;
  for (const RunningThread &thread : cluster.getThreads()) {
    std::string lack;
    if (thread.stop == Stop::WaitPhase)
      lack =
          cantFail(thread.block->shared.findBarrier(
                       toLocal(thread.pointed.address), /*isOutsider=*/false))
              .describeLack();
    else if (thread.stop == Stop::SetRegisters)
      lack = "registers that no thread hands back";
    if (lack.empty() || (first && first->shared != thread.shared) ||
        llvm::is_contained(lacks, lack))
      continue;
    first = first ? first : &thread;
    lacks.push_back(lack);
  }
  if (!first)
    return checkTogether(cluster.getThreads());
  return blame(*first, misuse("waits for ever for {0}",
                              llvm::join(lacks, "; others wait for ")));
}

//===----------------------------------------------------------------------===//
// Turns
//===----------------------------------------------------------------------===//

static void release(llvm::MutableArrayRef<Subgroup> subgroups) {
  for (Subgroup &subgroup : subgroups) {
    subgroup.state = State::Ready;
    for (RunningThread &lane : subgroup.lanes)
      lane.isHeld = false;
  }
}

static bool haveGathered(llvm::ArrayRef<Subgroup> subgroups) {
  return llvm::all_of(subgroups, [](const Subgroup &subgroup) {
    return subgroup.state == State::Gathered;
  });
}

/// Until it exits, needs other threads or signals one.
Error GridRunner::runThread(RunningThread &thread) {
  if (thread.isHeld)
    return Error::success();
  if (thread.stop != Stop::WaitPhase)
    thread.stop = kernel.entry(&thread);
  for (; needsNoOther(thread.stop); thread.stop = kernel.entry(&thread)) {
    if (const BadIndex &bad = thread.badIndex; thread.stop == Stop::BadIndex)
      return invalid("tenon.{0} has the index {1} for an axis of size {2}, in "
                     "kernel {3}",
                     bad.isScatter != 0 ? "scatter" : "gather", bad.index,
                     bad.size, kernel.name);
    Expected<bool> goesOn = cluster.serve(thread);
    if (!goesOn)
      return blame(thread, goesOn.takeError());
    if (!*goesOn)
      return Error::success();
  }
  thread.isHeld = true;
  if (thread.stop == Stop::Exit &&
      (!thread.copies.empty() || !thread.bulkStores.empty()))
    return blame(thread, misuse("exits with copies in flight"));
  return Error::success();
}

/// Until it exits, needs other subgroups or signals one.
Error GridRunner::runSubgroup(Subgroup &subgroup) {
  Threads lanes = subgroup.lanes;
  while (subgroup.state == State::Ready) {
    if (Error error = checkInterruption(call))
      return error;
    bool signals = false, waits = false;
    for (size_t turn = 0; turn < lanes.size(); ++turn) {
      RunningThread &lane = lanes[pick(turn, lanes.size())];
      if (Error error = runThread(lane))
        return error;
      signals |= lane.stop == Stop::Arrive;
      waits |= lane.stop == Stop::WaitPhase;
    }
    if (signals)
      break;
    subgroup.state = State::Waiting;
    if (waits)
      break;

    if (Error error = checkTogether(lanes))
      return error;
    if (needsOtherSubgroups(lanes.front().stop)) {
      subgroup.state = State::Gathered;
      return joinWarpgroup(lanes.front());
    }
    const Thread *culprit = &lanes.front();
    Expected<bool> goesOn = cluster.serve(subgroup, culprit);
    if (!goesOn)
      return blame(*culprit, goesOn.takeError());
    if (*goesOn)
      release(subgroup);
  }
  return Error::success();
}

/// Starts a product if the subgroup of `thread` is the last to come to it.
Error GridRunner::joinWarpgroup(const RunningThread &thread) {
  auto members =
      llvm::MutableArrayRef(thread.block->subgroups)
          .drop_front(llvm::alignDown(thread.subgroup, Warpgroup::subgroups))
          .take_front(Warpgroup::subgroups);
  if (thread.stop != Stop::StartProduct || !haveGathered(members))
    return Error::success();
  Threads group(members.front().lanes.begin(), members.back().lanes.end());
  if (Error error = checkTogether(group))
    return error;
  const Thread *culprit = &group.front();
  if (Error error = startProduct(group, culprit))
    return blame(*culprit, std::move(error));
  release(members);
  return Error::success();
}

/// Runs a subgroup, or passes a barrier, or finds that the block can do
/// neither.
Error GridRunner::step(Block &block) {
  if (Subgroup *next = pickFirst(block.subgroups, [](const Subgroup &each) {
        return each.state == State::Ready;
      })) {
    block.life = Block::Life::Running;
    return runSubgroup(*next);
  }

  block.isStuck = true;
  if (!haveGathered(block.subgroups))
    return Error::success();
  if (Error error = checkTogether(block.threads))
    return error;
  block.shared.synchronize();
  const RunningThread &first = block.threads.front();
  if (first.stop == Stop::Barrier) {
    block.isStuck = false;
    release(block.subgroups);
  } else if (first.stop == Stop::Exit) {
    block.life = Block::Life::Exited;
    if (Error error = block.shared.checkIdle())
      return blame(first, std::move(error));
  }
  return Error::success();
}

Error GridRunner::runCluster() {
  while (true) {
    while (Block *next = pickFirst(cluster.getBlocks(), [](const Block &each) {
             return !each.isStuck;
           }))
      if (Error error = step(*next))
        return error;
    if (llvm::all_of(cluster.getBlocks(), [](const Block &each) {
          return each.life == Block::Life::Exited;
        }))
      return Error::success();
    if (Error error = explainDeadlock())
      return error;
    // So all are at a cluster barrier.
    for (Block &block : cluster.getBlocks()) {
      block.isStuck = false;
      release(block.subgroups);
    }
  }
}

Error GridRunner::run() {
  auto [width, height] = dispatch.grid;
  auto [across, down] = kernel.cluster;
  if (width % across != 0 || height % down != 0)
    return misuse("kernel {0}: clusters of {1} x {2} blocks do not divide a "
                  "grid of {3} x {4}",
                  kernel.name, across, down, width, height);
  if (Error error = cluster.verifyTensorMaps())
    return error;
  for (uint32_t y = 0; y < height / down; ++y)
    for (uint32_t x = 0; x < width / across; ++x) {
      cluster.reset(pick(x, width / across) * across,
                    pick(y, height / down) * down);
      if (Error error = runCluster())
        return error;
    }
  return Error::success();
}

Error sim::runGrid(const Call &call, const Dispatch &dispatch, int subgroupSize,
                   Conditions conditions) {
  return GridRunner(call, dispatch, subgroupSize, conditions).run();
}
