//===- Accumulate.h - A thread's walk along the reduced axes ----*- C++ -*-===//

#ifndef TENON_CODEGEN_EMIT_ACCUMULATE_H
#define TENON_CODEGEN_EMIT_ACCUMULATE_H

#include "Emit/BlockReduce.h"
#include "Emit/Splits.h"

namespace tenon {

/// One element or vector of the reduced axes, by its flat position.
struct Step {
  Int index;
  mlir::Value isReal; ///< If not, `index` repeats a real step.
};

/// Deals the steps of a reduction to `members` threads, `unroll` each at a
/// time. Such chunks go round the blocks that split the reduction.
class Sweep {
public:
  /// There are `length / width` steps. A cluster has all of its `splits`.
  Sweep(KernelBuilder &k, const Size &length, int width, int members,
        int unroll, Splits splits, bool isCluster = false);

  /// Instead gives each crew of `teams` one run of chunks, a subtree of
  /// SumTree.h. It comes before `split`, and leaves no choice of splits to a
  /// launch.
  void keepOrder(const Teams &teams);
  const Teams &getOrderedTeams() const { return *ordered; }
  /// A bound on the chunks in such a run.
  int64_t getMostRounds() const { return countRounds(length.max()); }

  /// Settles how many blocks share each of `tiles`, and returns that: as few as
  /// keep the number of rounds. It comes before any `run`.
  mlir::AffineExpr split(mlir::AffineExpr tiles);
  mlir::AffineExpr getNumSplits() const { return numSplits; }
  /// If so, what one `run` has loaded is still there for the next.
  bool hasOneRound() const { return isOneRound; }
  /// For a row that has fewer steps than that, by an amount known to the
  /// thread.
  void shortenTo(Int steps) {
    numSteps = steps;
    areAllWhole = false;
  }
  /// Past the end, `run` then repeats a member's first step, which must be
  /// real. So all of its steps are a multiple of `members` apart.
  void repeatOwnSteps() { repeatsOwn = true; }

  using Body =
      llvm::function_ref<Values(mlir::ValueRange, llvm::ArrayRef<Step>)>;
  /// Folds `body` over the steps of `member`, a chunk at a time, for as long as
  /// `goesOn` (if given) says of the values.
  Values
  run(Int member, Values values, Body body,
      llvm::function_ref<mlir::Value(mlir::ValueRange)> goesOn = nullptr);

  /// The step at an offset into a chunk.
  using Chunk = llvm::function_ref<Step(Int)>;
  /// The same for a `body` that deals the steps of each chunk itself.
  Values
  runChunks(Values values,
            llvm::function_ref<Values(mlir::ValueRange, Chunk)> body,
            llvm::function_ref<mlir::Value(mlir::ValueRange)> goesOn = nullptr);

private:
  /// The chunks that start at `first`, `stride` apart, and before `end`.
  struct Run {
    Int first, stride, end;
    int64_t chunk;
  };

  int64_t countRounds(int64_t elements) const;
  Run locateInterleaved();
  Run locateSubtree(Int member);
  Values runChunks(const Run &run, Values values,
                   llvm::function_ref<Values(mlir::ValueRange, Chunk)> body,
                   llvm::function_ref<mlir::Value(mlir::ValueRange)> goesOn);

  KernelBuilder &k;
  Size length;
  int width, members, unroll;
  Splits splits;
  bool isCluster;
  bool isOneRound;  ///< No block has more than one chunk.
  bool areAllWhole; ///< No chunk sticks out.
  bool repeatsOwn = false;
  std::optional<Teams> ordered;
  mlir::AffineExpr chunks, numSplits, rounds;
  Int numSteps;
};

/// Keeps a partial result for each output of a thread.
class Accumulator {
public:
  /// Where an output is at a step.
  using Locator = llvm::function_ref<Point(const Point &output, Int step)>;

  Accumulator(Evaluator &values, const Stage &stage,
              llvm::SmallVector<Point> outputs);

  /// Issues the loads of `steps`. Loads are vectors along `vector.axis`, which
  /// is either reduced or the one along which the outputs are neighbours.
  void prefetch(llvm::ArrayRef<Step> steps, const Vector &vector,
                Locator locate);
  /// Issues all those of `sweep`, if it has just one round.
  void prefetch(Sweep &sweep, Int member, const Vector &vector, Locator locate);
  void add(llvm::ArrayRef<Step> steps, const Vector &vector, Locator locate);
  void add(Sweep &sweep, Int member, const Vector &vector, Locator locate);

  /// Sweeps until the one output, a vote, is decided. `share` gets a function
  /// that adds a chunk, and returns the partial result of the whole block.
  void addUntilDecided(
      Sweep &sweep, Int member, const Vector &vector, Locator locate,
      llvm::function_ref<Partial(llvm::function_ref<Partial()>)> share);

  const Partials &getPartials() const { return partials; }

private:
  Partials addSubtree(const Teams &teams, llvm::ArrayRef<Step> steps,
                      const Vector &vector, Locator locate);
  void addInOrder(Sweep &sweep, Int member, const Vector &vector,
                  Locator locate);
  bool canAddWords(const Step &step, const Vector &vector,
                   Locator locate) const;
  void addWords(llvm::ArrayRef<Step> steps, const Vector &vector,
                Locator locate);
  llvm::SmallVector<Reducer::Piece>
  getPieces(const Point &output, llvm::ArrayRef<Step> steps, Locator locate);
  /// What a vector has of one output.
  Vector getReducedPart(const Vector &vector) const {
    return fusion.space.isReduced(vector.axis) ? vector : Vector();
  }
  /// How many of the outputs one vector spans.
  int getOutputsPerVector(const Vector &vector) const {
    return fusion.space.isReduced(vector.axis) ? 1 : vector.width;
  }

  KernelBuilder &k;
  Evaluator &values;
  const Fusion &fusion;
  const Stage &stage;
  Reducer reducer;
  llvm::SmallVector<Point> outputs;
  Partials partials;
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_ACCUMULATE_H
