//===- Exchange.h - Gives each instruction the steps in turn ----*- C++ -*-===//
//
// A lane loads a long vector, so an instruction takes a little of each lane's,
// and its steps lie far apart. An ordered product needs them in turn. Lanes
// therefore trade halves of what they hold, until no lane's number stands for a
// bit of the step that tells instructions apart:
//
//   step           0 ... 3  4 ... 7  8 ... 11  12 ... 15  16 ... 19  20 ...
//   loaded by      0        0        1         1          2          2
//   then held by   0        2        1         3          0          2
//   instruction    0        0        0         0          1          1
//
// Hopper's result does not depend on the order within an instruction of 16-bit
// floats. Elsewhere each step goes to the very place that it has in a tile.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_SKINNY_EXCHANGE_H
#define TENON_CODEGEN_GENERATORS_SKINNY_EXCHANGE_H

#include "Emit/Evaluator.h"
#include "Tile/Product.h"

namespace tenon {

class Exchange {
public:
  /// For lanes that load a `vector` of steps at a time. Nothing moves unless
  /// the product is ordered.
  Exchange(const Product &product, int vector);

  bool isIdle() const { return swaps.empty(); }
  /// The neighbouring steps that stay together.
  int getRun() const { return run; }
  /// The neighbouring vectors that one lane must load, if they are shorter.
  int countNeighbours() const { return std::max(run / vector, 1); }
  /// Whether no lane trades with one that is past the end.
  bool hasWholeSpans() const { return product.length.isMultipleOf(span); }

  /// Trades the elements of one vector. The whole subgroup must get here.
  Values trade(KernelBuilder &k, mlir::ValueRange elements) const;
  /// Puts what a lane has after that into the order of the instructions.
  void sort(llvm::MutableArrayRef<mlir::Value> elements) const;
  /// Where to store the run that starts at `step`, for lanes to load their
  /// vectors as if they had been traded and sorted.
  Int place(Int step) const;

  /// The load of `factor` whose words can be traded instead, before they are
  /// decoded, since all else is the same for the lanes that trade.
  std::optional<NodeId> findPackedLoad(NodeId factor) const;
  /// Does that for the vectors of `points`, which have been fetched.
  void tradePacked(Evaluator &values, NodeId load,
                   llvm::ArrayRef<Point> points) const;

  /// About how many instructions trade a vector of so many bytes a step.
  double weigh(double bytes) const;

private:
  /// A lane's bit changes places with one of an element's position in the
  /// vector, which then becomes the highest.
  struct Swap {
    int laneBit, positionBit;
  };

  const Product &product;
  int vector, span, run = 1;
  llvm::SmallVector<Swap, 2> swaps;
  /// The bit of a step that each bit of those stands for, in the end.
  llvm::SmallVector<int, 5> laneSteps, positionSteps;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_SKINNY_EXCHANGE_H
