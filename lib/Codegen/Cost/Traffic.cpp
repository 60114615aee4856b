//===- Traffic.cpp - What a kernel moves and computes ---------------------===//

#include "Cost/Traffic.h"

#include "Fusion/Attention.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace tenon;

int tenon::weighCompute(const Node &node) {
  Operation *op = node.value.getDefiningOp();
  if (isa<math::ErfOp, math::ErfcOp>(op))
    return 32;
  // Most of what is not plain arithmetic is a function of a vendor's library.
  return isa<arith::ArithDialect>(op->getDialect()) ? 1 : 16;
}

SmallVector<Size> tenon::getTraffic(const Fusion &fusion) {
  llvm::MapVector<Value, Size> footprints;
  DenseMap<Value, int> uses;
  for (const Access *access : fusion.getAccesses()) {
    Size bytes = fusion.getFootprint(*access) *
                 std::min(++uses[access->tensor], fusion.parts);
    if (Size &largest = footprints[access->tensor]; bytes.max() > largest.max())
      largest = bytes;
  }
  return llvm::to_vector(llvm::make_second_range(footprints));
}

Size tenon::countFlops(const Fusion &fusion) {
  if (auto found = attention::Problem::match(fusion)) {
    // Sizes have no sums, so two that are unknown count as the first.
    Size depth = found->depth.size, width = found->columns.size;
    Size both = depth.isConstant() && width.isConstant()
                    ? Size(depth.max() + width.max())
                    : depth * 2;
    return found->batch.size * found->rows.size * found->length.size * both * 2;
  }
  return fusion.countOutputs() * fusion.getReducedSize() *
         std::ssize(fusion.getReducedNodes());
}
