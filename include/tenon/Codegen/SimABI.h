//===- SimABI.h - Between a simulated kernel and its driver -----*- C++ -*-===//
//
// A kernel compiled for the simulator is a function that advances one thread
// until it has to wait for others. Called again, it carries on from there.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_SIMABI_H
#define TENON_CODEGEN_SIMABI_H

#include <array>
#include <cstddef>
#include <cstdint>

namespace tenon::sim {

/// Why a thread stopped. Generated code returns it as a byte.
enum class Stop : uint8_t {
  // These need other subgroups.
  Exit,
  Barrier,
  ClusterBarrier,
  StartProduct,
  // These need the whole subgroup.
  Shuffle,
  Multiply,
  LoadMatrices,
  Elect,
  SubgroupBarrier,
  SetRegisters,
  FenceProducts,
  CommitProducts,
  WaitProducts,
  // These need no other thread.
  Fault, ///< `mayAccess` said no.
  Poll,  ///< It is about to look for another block's word.
  BadIndex,
  WaitPrevious, ///< `word` says whether it has released the next kernel.
  Copy,
  Commit,
  Wait,
  MapAddress,
  InitPhases,
  PublishPhases,
  Arrive,
  WaitPhase,
  BulkLoad,
  BulkFence,
  BulkStore,
  BulkWait,
  ReadSums,
};

inline bool needsOtherSubgroups(Stop stop) { return stop < Stop::Shuffle; }
inline bool needsNoOther(Stop stop) { return stop >= Stop::Fault; }

/// A thread offers `word`, and wants that of lane `own ^ laneMask`.
struct Shuffle {
  uint32_t word, laneMask;
};

struct BadIndex {
  int64_t index, size;
  uint32_t isScatter;
};

// These hold the operands of the ops in MatrixOps.td.
struct Multiply {
  uint32_t instruction; ///< Indexes `getMatrixInstructions()`.
  uint32_t factorsAndSum[24];
};

struct LoadMatrices {
  const uint16_t *row;
  uint32_t count, isTransposed;
};

struct Copy {
  const std::byte *source; ///< `Thread::access` has its origin.
  std::byte *destination;
  uint32_t bytes, valid;
};

// These hold the operands of the ops in PipelineOps.td.
struct Registers {
  int32_t count, isClaim;
};

/// A place in shared memory, and a block's rank or what a barrier is given.
struct Pointed {
  std::byte *address;
  uint32_t word;
};

struct BulkCopy {
  static constexpr uint32_t ownBlock = ~0U;

  const void *map;
  std::byte *lines;
  std::byte *barrier; ///< A store has no use for it, nor for `blocks`.
  uint32_t blocks, rank;
  int32_t corner[5];
};

struct Product {
  struct Factor {
    uint64_t descriptor;
    uint32_t isTransposed, type; ///< An ElementType.

    bool operator==(const Factor &) const = default;
  };

  Factor lhs, rhs;
  uint32_t sums; ///< The number that the driver gave them; 0 for zeros.
  uint32_t n;
  uint64_t isHeld; ///< Whether threads hold the left factor.

  bool operator==(const Product &) const = default;
};

/// One thread's view of it.
struct OwnProduct {
  Product common;
  std::array<uint32_t, 4> held;
};

/// A load or store that a checked kernel is about to make.
struct Access {
  uintptr_t address;
  /// The kernel parameter, shared memory or constant that the address was
  /// computed from; 0 if that is not evident.
  uintptr_t origin;
  uint64_t constantBytes; ///< The size of `origin`, if that is a constant.
  uint32_t bytes;
  uint32_t alignment;
  bool isStore;
};

struct Thread {
  const uint64_t *arguments; ///< One word for each parameter.
  std::byte *shared;
  std::byte *frame; ///< Keeps the values that live across a stop.
  uint32_t threadId, blockX, blockY;

  /// Which stop of the kernel the thread is at; 0 before it starts.
  uint32_t place;
  /// What the stop asks for: the arguments of its call, one after another.
  union {
    Shuffle shuffle;
    BadIndex badIndex;
    Multiply multiply;
    LoadMatrices loadMatrices;
    Copy copy;
    Registers registers;
    Pointed pointed;
    BulkCopy bulkCopy;
    OwnProduct product;
    uint32_t word; ///< The groups that a wait leaves pending, or sums to read.
  };
  /// What it gives.
  union {
    uint32_t results[8];
    std::byte *mappedAddress;
    const uint32_t *sums; ///< They last until the thread's next stop.
  };

  Access access;
  bool (*mayAccess)(Thread *thread); ///< Judges `thread->access`.
  void *context;                     ///< For `mayAccess`.
};

using Entry = Stop (*)(Thread *thread);

/// A `uint64_t` beside the entry: the size of `Thread::frame`.
inline constexpr char frameBytesSymbol[] = "sim.frame_bytes";
/// Two `uint32_t`: the blocks of a cluster along x and y.
inline constexpr char clusterSymbol[] = "sim.cluster";

} // namespace tenon::sim

#endif // TENON_CODEGEN_SIMABI_H
