//===- StreamGenerator.h - What Map, Row and Column share -------*- C++ -*-===//
//
// These kernels are bound by memory, and their rules have three aims: the
// widest accesses that the layout allows; enough of them in flight to cover the
// latency; and, where the outputs are too few for that, a split whose cost in
// extra trips to L2 is less than it saves. The rules size the grid by the
// middle of a `?`, and what a thread unrolls by its top. Other sizes get as
// many splits as keep that grid.
//
// They are at their best on long, aligned rows, where they pick among schedules
// that no estimate tells apart. Elsewhere some variant may be much faster, and
// the estimate finds it.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_STREAM_STREAMGENERATOR_H
#define TENON_CODEGEN_GENERATORS_STREAM_STREAMGENERATOR_H

#include "Generators/Generator.h"
#include "Generators/Stream/Count.h"

namespace tenon {

struct Teams;

namespace model {
/// What a thread, and a block, keep of a row between chained reductions.
constexpr int elementsPerThread = 32, maxResidentThreads = 512;
constexpr int64_t maxResidentElements =
    int64_t{elementsPerThread} * maxResidentThreads;
/// Up to this length a reduction is cheapest unrolled in a single thread.
constexpr int64_t shortReduction = 8;
/// Threads on each unit that, with their loads unrolled, saturate memory.
constexpr int64_t busyThreadsPerUnit = 1024;
/// What one block reads in about the time that a trip to L2 takes.
constexpr int64_t bytesPerTrip = 32 << 10;
/// Where an estimate promises less than this over the rules, they are as often
/// right.
constexpr double clearGain = 1.11;
/// With so many, the scalars at a peeled row's ends are a small part of it.
constexpr int minPeeledVectors = 16;

} // namespace model

/// How the threads of a Row or Column kernel share the reduced axes.
struct Walk {
  /// Splits each of `tiles`, as far as its `chunks` go, for a `grid` of blocks.
  Walk &fill(int64_t grid, int64_t tiles, int64_t chunks) {
    splits = model::atMost(std::max<int64_t>(grid / tiles, 1), chunks);
    // With a block for each chunk, a kernel needs no loop.
    blocks = splits < chunks ? static_cast<int>(grid) : 0;
    return *this;
  }

  int threads = 0, lanes = 0, unroll = 0, splits = 1, blocks = 0;
};

/// Which of the three suits a kernel.
class StreamRules {
public:
  StreamRules(const Fusion &fusion, const Target &target)
      : fusion(fusion), space(fusion.space), target(target) {}

  bool prefersMap() const;
  /// Over Column.
  bool prefersRow() const;
  /// Whether it has a product too wide to stream.
  bool prefersTiles() const;
  /// To running the kernel's reductions together in any of the three.
  std::optional<std::string> findObjection() const;

private:
  /// Whether `access` is denser along the reduced axes than the parallel ones.
  bool runsAlongRows(const Access &access) const;

  const Fusion &fusion;
  const IndexSpace &space;
  const Target &target;
};

class StreamGenerator : public Generator {
public:
  StreamGenerator(const Fusion &fusion, const Target &target, Stream stream);

protected:
  struct Width {
    int vector;
    bool peel;
  };

  /// Whether Row or Column should offer anything.
  bool isWanted(const Search &search, bool isRow) const;
  /// Offers the rules' schedule, and returns whether its variants should
  /// follow.
  bool offerRuled(Search &search, mlir::Attribute ruled) const;

  /// The nearest walk that keeps the order, if the kernel has one.
  Walk fitOrder(Walk walk) const;
  /// Peeling shifts the elements that threads share, which an order forbids.
  virtual bool mayPeel() const { return !fusion.isOrdered(); }
  /// The widest vector along `axis`.
  Width chooseVector(AxisId axis) const;
  int chooseColumns() const;
  Combine chooseCombine(const Walk &walk, int blockOutputs) const;
  /// Carries the grid of `walk` over to the other sizes of the class.
  Splits fitSplits(const Walk &walk, Combine combine, const Teams &teams,
                   int slots) const;
  /// The bytes of those loads of the reductions that are the same all along
  /// `axis`, for one element.
  int64_t getBytesSharedAlong(AxisId axis) const;
  /// What the reduction reads for each element of one output.
  int64_t getBytesPerElement() const;

  /// The three widest that are aligned, and the two widest peeled if a row
  /// holds `fewest` of them.
  llvm::SmallVector<Width> listWidths(AxisId axis, int widest,
                                      int fewest) const;
  /// `walk` whole, and split for half a block on each unit, or one, or more.
  llvm::SmallVector<Walk> listSplits(Walk walk, int64_t blocks,
                                     int64_t chunks) const;

  bool hasTeams(Verifier &check, const Walk &walk, int columns) const;
  /// Whether an ordered sum is cut only into subtrees, along which `teams` have
  /// vectors of `width`.
  bool keepsOrder(Verifier &check, const Walk &walk, const Teams &teams,
                  Width width) const;
  /// The block holds `teams` groups of `slots` outputs.
  bool canCombine(Verifier &check, const Walk &walk, Combine combine, int teams,
                  int slots) const;

  const IndexSpace &space;
  StreamRules rules;
  StreamCounter counter;
  Stream stream;
  int64_t outputs, length, busyThreads;
  int64_t maxPoints; ///< That a thread may unroll.
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_STREAM_STREAMGENERATOR_H
