//===- Cluster.h - Blocks that run at once, and their stops -----*- C++ -*-===//
//
// What each stop does, and what is wrong with it. Grid.cpp decides whose turn
// it is, and says whose fault an error is.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_CLUSTER_H
#define TENON_RUNTIME_DRIVERS_SIM_CLUSTER_H

#include "BulkTensor.h"
#include "CopyQueue.h"
#include "Grid.h"
#include "Loader.h"
#include "Matrices.h"
#include "Warpgroup.h"

namespace tenon::sim {

struct Block;

struct RunningThread : Thread {
  Stop stop;
  bool isHeld; ///< Whether its stop has yet to be served, with others'.
  /// What it did wrong before its wait for the previous kernel. That counts
  /// only at the wait, since on some chips no kernels overlap and none waits.
  std::optional<Access> earlyAccess;
  bool hasCopiedInBulk, hasWaited;
  Block *block;
  int subgroup;
  CopyQueue copies;
  llvm::BitVector unfenced;
  /// The lines of each bulk store that it has not waited for.
  std::vector<std::vector<uint32_t>> bulkStores;
};
using Threads = llvm::MutableArrayRef<RunningThread>;

struct Subgroup {
  enum class State : uint8_t {
    Ready,
    Waiting,  ///< For a phase to end, or for registers.
    Gathered, ///< At its exit, or at a stop that needs other subgroups.
  };

  Threads lanes;
  State state;
  int registers; ///< Of each lane.
};

struct Block {
  enum class Life : uint8_t { Unborn, Running, Exited };

  explicit Block(Region memory) : shared(memory) {}
  /// Has those that wait look again.
  void wake();
  /// Counts for one of its barriers, and wakes them if that ends a phase.
  llvm::Error signal(PhasedBarrier &barrier, int arrivals, int64_t bytes);

  Life life = Life::Unborn;
  bool isStuck = false; ///< Whether nothing in it can go on.
  SharedMemory shared;
  Threads threads;
  std::vector<Subgroup> subgroups;
  std::deque<Warpgroup> warpgroups;
  int spareRegisters = 0; ///< For each lane of one subgroup.
};

/// Each cluster of a grid in turn. Without clusters, it has one block.
class Cluster {
public:
  Cluster(const Call &call, const Dispatch &dispatch, int subgroupSize,
          Conditions conditions);
  Cluster(const Cluster &) = delete;
  Cluster &operator=(const Cluster &) = delete;

  llvm::Error verifyTensorMaps() const;
  /// Becomes the cluster whose first block is (x, y).
  void reset(uint32_t x, uint32_t y);

  llvm::MutableArrayRef<Block> getBlocks() { return blocks; }
  Threads getThreads() { return threads; }

  /// Serves a stop that needs no other thread. Returns whether the thread may
  /// go straight on.
  llvm::Expected<bool> serve(RunningThread &thread);
  /// Likewise a stop that all lanes of a subgroup are at. On an error,
  /// `culprit` may be set.
  llvm::Expected<bool> serve(Subgroup &subgroup, const Thread *&culprit);

private:
  struct FreeWindows {
    void operator()(std::byte *memory) const;
  };

  std::vector<Region> listSharedMemories() const;
  llvm::Expected<Block &> reach(uint32_t rank);
  uint32_t getRank(uintptr_t address) const;
  llvm::Error touch(RunningThread &thread, const Access &access);
  llvm::Error touchShared(RunningThread &thread, const void *address,
                          uint32_t bytes, bool isStore);
  llvm::Error waitPrevious(RunningThread &thread) const;
  llvm::Error startCopy(RunningThread &thread);
  llvm::Error mapAddress(RunningThread &thread) const;
  llvm::Error arrive(RunningThread &thread);
  llvm::Error loadInBulk(RunningThread &thread);
  llvm::Error shuffle(llvm::ArrayRef<Thread *> lanes,
                      const Thread *&culprit) const;
  llvm::Error multiply(llvm::ArrayRef<Thread *> lanes, const Thread *&culprit);

  const Dispatch &dispatch;
  const Kernel &kernel;
  size_t subgroupSize, size;
  Conditions conditions;
  std::unique_ptr<std::byte, FreeWindows> windows; ///< One for each block.
  MemoryMap memory;
  std::vector<BulkTensor> tensors;
  std::vector<uint64_t> arguments;
  std::vector<std::byte> frames;
  std::vector<RunningThread> threads;
  std::vector<Block> blocks;
  std::map<uint32_t, Multiplier> multipliers; ///< By instruction.
  uint64_t polls = 0;
};

/// Starts the product that all of a warpgroup's threads are at.
llvm::Error startProduct(Threads group, const Thread *&culprit);

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_CLUSTER_H
