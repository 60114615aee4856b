//===- Fragments.h - Factors from global memory to the lanes ----*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_SKINNY_FRAGMENTS_H
#define TENON_CODEGEN_GENERATORS_SKINNY_FRAGMENTS_H

#include "Generators/Skinny/Staging.h"
#include "Tile/Decoder.h"
#include "Tile/MatrixUnit.h"
#include "Tile/Span.h"

namespace tenon {

/// What a lane holds of the factors of one side of a skinny product, for
/// `tiles` instructions side by side.
class Fragments {
public:
  /// The instructions start at position `offset` of `span`, in the batch of
  /// `origin`. A step is one `vector` of the reduced axes.
  Fragments(Evaluator &values, const Product &product, const SkinnySide &side,
            const Point &origin, const Span &span, Int offset, int tiles,
            const Vector &vector, const Exchange &exchange,
            Staging *staging = nullptr);

  const Deal &getDeal() const { return across; }
  /// Which of a subgroup's neighbouring steps is this lane's, and of how many.
  Int getLaneInDepth() const { return laneInDepth; }
  int countLanesInDepth() const { return depth.countLanes(); }
  /// The fewest steps that fill an instruction.
  int countStepsToFill() const {
    return std::max(depth.countEach() / depth.getRun(), 1);
  }

  llvm::ArrayRef<Point> getRuns() const { return runs; }

  /// Issues the loads of `steps`. What `isStreamed` is not worth keeping in a
  /// cache. Of a factor that is loaded ahead it returns what was loaded, which
  /// a loop can carry to `resume`.
  Values fetch(llvm::ArrayRef<Step> steps, Accumulator::Locator locate,
               bool isStreamed);
  void resume(llvm::ArrayRef<Step> steps, Accumulator::Locator locate,
              mlir::ValueRange fetched);
  /// The words of the factor of `contraction`, for each tile and each of the
  /// instructions that `steps` fill.
  using Words = llvm::SmallVector<llvm::SmallVector<Values, 0>, 0>;
  Words arrange(int contraction, llvm::ArrayRef<Step> steps,
                Accumulator::Locator locate);

private:
  int countRows() const { return tiles * across.countEach(); }
  Point getFirst(int row, const Step &step, Accumulator::Locator locate) const;
  /// Those of each of the lane's rows in turn.
  llvm::SmallVector<Point, 0> listPoints(llvm::ArrayRef<Step> steps,
                                         Accumulator::Locator locate) const;
  void markStreamed(const Point &first);
  /// The lane's elements of each row in turn, in the order of instructions.
  Values gather(int contraction, llvm::ArrayRef<Step> steps,
                Accumulator::Locator locate);

  KernelBuilder &k;
  Evaluator &values;
  SkinnySide side;
  Multiplier multiplier;
  int tiles;
  Deal across, depth;
  Vector along, loaded; ///< The latter is along whichever axis is contiguous.
  const Exchange &exchange;
  Staging *staging;
  std::vector<Decoder> decoders; ///< For each contraction.
  Int laneInDepth;
  llvm::SmallVector<Point> runs; ///< Where the lane's runs of rows start.
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_SKINNY_FRAGMENTS_H
