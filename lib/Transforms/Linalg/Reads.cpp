//===- Reads.cpp - The elements that a body reads, as whole tensors -------===//
//
// An index that moves evenly with one loop selects a slice, which is a view.
// Any other gathers:
//
//   x[i, 4 - j]                    ->  extract_slice, with the stride -1
//   x[select(rows == 1, 0, i)]     ->  extract_slice, with the stride 0 or 1
//   x[ids[i], j], x[i, i]          ->  tenon.gather
//
//===----------------------------------------------------------------------===//

#include "LoopNest.h"

#include "../Rewriting.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace tenon;

std::optional<LoopNest::Line> LoopNest::findLine(Formula index) {
  Formula one = sizes.constant(1);
  if (sizes.isKnownAtLaunch(index))
    return Line{index, one, addUnitLoop()};
  for (unsigned loop : llvm::seq(source.numLoops)) {
    auto line = sizes.findLine(index, nest[loop].counter);
    if (!line)
      continue;
    // A loop of one iteration never takes its stride.
    auto [offset, stride] = *line;
    bool isOne = stride == sizes.differs(getSize(loop), one);
    return Line{offset, isOne ? one : stride, loop};
  }
  return std::nullopt;
}

/// An axis that has no line stays whole.
Value LoopNest::slice(Value tensor, ArrayRef<std::optional<Line>> lines) {
  Formula zero = sizes.constant(0), one = sizes.constant(1);
  SmallVector<Line> all;
  bool isWhole = true;
  for (auto [axis, line] : llvm::enumerate(lines)) {
    Formula extent = sizes.of(Axis{tensor, static_cast<int64_t>(axis)});
    all.push_back(line ? *line : Line{zero, one, addLoop(extent)});
    isWhole &= all.back().offset == zero && all.back().stride == one &&
               getSize(all.back().loop) == extent;
  }
  if (isWhole)
    return tensor;

  SmallVector<OpFoldResult> offsets, counts, strides;
  for (auto [offset, stride, loop] : all) {
    // The verifier wants even an empty slice to start at an element, but only
    // looks at attributes.
    offsets.push_back(sizes.materialize(offset));
    counts.push_back(
        getMixedValues(getShape(loop), getDynamicSizes(loop), *this).front());
    strides.push_back(getAsOpFoldResult(sizes.materialize(stride)));
  }
  return tensor::ExtractSliceOp::create(*this, tensor, offsets, counts,
                                        strides);
}

/// Gives `lifted` the type of its loops, and drops those that the op lacks.
Lifted LoopNest::dropUnitLoops(Lifted lifted) {
  lifted.value =
      castTo(*this, getLoc(), lifted.value,
             getTensorOf(lifted.loops, getElementTypeOrSelf(lifted.value)));
  for (unsigned loop : Loops(lifted.loops))
    if (loop >= source.numLoops)
      lifted = dropUnitLoop(lifted, loop);
  return lifted;
}

Lifted LoopNest::read(const StructuredOp::Operand &operand) {
  if (!isa<TensorType>(operand.value.getType()))
    return {boxes.lookup_or(operand.value, operand.value)};

  Loops loops = getLoops(operand.map);
  SmallVector<std::optional<Line>> lines(loops.size());
  for (auto [expr, loop, line] :
       llvm::zip_equal(operand.map.getResults(), loops, lines))
    if (auto index = dyn_cast<AffineConstantExpr>(expr))
      line = {sizes.constant(index.getValue()), sizes.constant(1), loop};
  return dropUnitLoops({slice(operand.value, lines), loops});
}

Lifted LoopNest::readAt(tensor::ExtractOp extract) {
  OperandRange indices = extract.getIndices();
  auto lines = llvm::map_to_vector(
      indices, [&](Value index) { return findLine(sizes.of(index)); });

  // The result has one axis for each loop, so lines that would share theirs
  // are gathered too.
  Loops gathered;
  for (bool changed = true; std::exchange(changed, false);) {
    gathered.clear();
    for (auto [index, line] : llvm::zip_equal(indices, lines))
      if (!line)
        llvm::append_range(gathered, known[index].loops);
    Loops taken = gathered;
    for (std::optional<Line> &line : lines)
      if (line && llvm::is_contained(taken, line->loop)) {
        line.reset();
        changed = true;
      } else if (line) {
        taken.push_back(line->loop);
      }
  }
  llvm::sort(gathered);
  gathered.erase(llvm::unique(gathered), gathered.end());

  Lifted lifted = {slice(extract.getTensor(), lines)};
  SmallVector<int64_t> axes;
  SmallVector<Value> positions;
  for (auto [axis, index, line] : llvm::enumerate(indices, lines)) {
    if (line) {
      lifted.loops.push_back(line->loop);
      continue;
    }
    if (axes.empty())
      llvm::append_range(lifted.loops, gathered);
    axes.push_back(static_cast<int64_t>(axis));
    positions.push_back(arrange(known[index], gathered));
  }
  if (!axes.empty())
    lifted.value =
        GatherOp::create(*this, getTensorOf(lifted.loops, extract.getType()),
                         lifted.value, axes, positions);
  return dropUnitLoops(lifted);
}
