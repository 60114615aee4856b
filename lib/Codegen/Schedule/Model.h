//===- Model.h - The model that picks a schedule ----------------*- C++ -*-===//
//
// Map, Row and Column kernels are bound by memory, and the model has three
// aims for them: the widest accesses that the layout allows; enough of them in
// flight to cover the latency; and, where the outputs are too few for that, a
// split whose cost in extra trips to L2 is less than it saves.
//
// A `?` is known only to within a factor of two. The model sizes the grid by
// the middle of its range, and what a thread unrolls by the top.
//
// Those are its rules. An estimate of time then holds their schedule against
// its variants, and against the generators of products.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_SCHEDULE_MODEL_H
#define TENON_CODEGEN_SCHEDULE_MODEL_H

#include "Schedule/Geometry.h"
#include "Schedule/Matrix/Product.h"

namespace tenon::model {

/// The least that memory delivers at a time.
constexpr int sectorBytes = 32;
/// The 32-bit registers that the blocks on a unit share.
constexpr int registersPerUnit = 64 << 10;
/// What a thread, and a block, keep of a row between chained reductions.
constexpr int elementsPerThread = 32, maxResidentThreads = 512;
constexpr int64_t maxResidentElements =
    int64_t{elementsPerThread} * maxResidentThreads;
/// The outputs that a thread can keep along an axis that the lead lacks.
constexpr int maxColumns = 8;
/// Beyond this, what Row does at the end of a row no longer shows.
constexpr int longRow = 512;
/// Threads on each unit that, with their loads unrolled, saturate memory.
constexpr int64_t busyThreadsPerUnit = 1024;
/// What one block reads in about the time that a trip to L2 takes.
constexpr int64_t bytesPerTrip = 32 << 10;
/// Where an estimate promises less than this over the rules, they are as often
/// right.
constexpr double clearGain = 1.11;
/// With so many, the scalars at a peeled row's ends are a small part of it.
constexpr int minPeeledVectors = 16;

inline int64_t ceilDiv(int64_t a, int64_t b) {
  return llvm::divideCeilSigned(a, b);
}

inline int atMost(int64_t value, int64_t limit) {
  return static_cast<int>(std::min(value, limit));
}

inline int roundUp(int64_t value, int low, int high) {
  return static_cast<int>(
      llvm::PowerOf2Ceil(std::clamp<int64_t>(value, low, high)));
}

inline int roundDown(int64_t value, int low, int high) {
  return static_cast<int>(
      llvm::bit_floor<uint64_t>(std::clamp<int64_t>(value, low, high)));
}

inline int64_t getTypical(const Size &size) {
  return size.min() + (size.max() - size.min()) / 2;
}

/// How the threads of a Row or Column kernel share the reduced axes.
struct Walk {
  int threads = 0, lanes = 0, unroll = 0, splits = 1;
};

class Model {
public:
  Model(const Fusion &fusion, const Target &target)
      : fusion(fusion), space(fusion.space), target(target),
        context(fusion.stores.front().access.tensor.getContext()),
        outputs(getTypical(fusion.countOutputs())),
        length(fusion.getReducedSize().max()),
        busyThreads(target.computeUnits * busyThreadsPerUnit) {}

  mlir::Attribute choose() const;
  /// To running the kernel's reductions together in Map, Row or Column.
  std::optional<std::string> findObjection() const;

private:
  friend class Variants;

  /// The rules' schedule, or a variant whose estimate is clearly better.
  Proposal refine(const Stream &stream, mlir::Attribute ruled) const;

  std::optional<Proposal> chooseBatchOverMap() const;
  mlir::Attribute chooseMap() const;
  /// A Map in which a thread has several rows, if there are enough of them.
  mlir::Attribute chooseMapOfRows(const Stream &stream, int vector,
                                  bool peel) const;
  mlir::Attribute chooseRow(const Stream &stream) const;
  mlir::Attribute chooseColumn(const Stream &stream) const;
  mlir::Attribute chooseChainedRow(const Stream &stream) const;

  bool prefersMap() const;
  bool prefersTiles(const Reduction &reduction) const;
  /// Whether `access` is denser along the reduced axes than the parallel ones.
  bool runsAlongRows(const Access &access) const;

  /// Whether the lead's rows come in pieces of at most a sector, with those of
  /// the next output in between.
  bool hasShortRuns(const Stream &stream) const;

  Walk chooseRowWalk(int vector, bool peel, int rows, int columns) const;
  int gatherShortRows(const Stream &stream, const Walk &walk, int vector) const;
  Walk splitRows(int64_t steps, int64_t tiles) const;
  /// The most that a block can have, if each has `slots` outputs.
  int countColumnThreads(int slots) const;
  Walk chooseColumnWalk(const Stream &stream, int vector, int columns) const;

  /// The widest vector along `axis`, and whether it takes peeling.
  std::pair<int, bool> chooseVector(const Stream &stream, AxisId axis) const;
  /// At most `vector`, so that the loads of neighbouring threads stay close.
  int limitSpread(AxisId axis, int vector, bool peel) const;
  int chooseColumns(const Stream &stream) const;
  /// The bytes of those loads of the reductions that are the same all along
  /// `axis`, for one element.
  int64_t getBytesSharedAlong(AxisId axis) const;
  /// Whether such a load is not contiguous along `vectorAxis`.
  bool gathersAlong(AxisId axis, AxisId vectorAxis) const;
  /// What the reduction reads for each element of one output.
  int64_t getBytesPerElement() const;
  Combine chooseCombine(const Walk &walk, int blockOutputs) const;

  const Fusion &fusion;
  const IndexSpace &space;
  const Target &target;
  mlir::MLIRContext *context;
  int64_t outputs, length, busyThreads;
};

} // namespace tenon::model

#endif // TENON_CODEGEN_SCHEDULE_MODEL_H
