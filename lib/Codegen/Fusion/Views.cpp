//===- Views.cpp - From an element of a view to its source ----------------===//

#include "Fusion/Views.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace tenon;

static Coordinates throughCollapse(tensor::CollapseShapeOp op,
                                   const Coordinates &at, const Shapes &shapes,
                                   IndexSpace &space) {
  Shape sizes = shapes.of(op.getSrc());
  Coordinates source(sizes.size());
  for (auto [group, flat] : llvm::zip(op.getReassociationIndices(), at)) {
    // The outermost axis that is not a unit one takes what is left.
    ArrayRef<int64_t> axes = ArrayRef(group).drop_while(
        [&](int64_t axis) { return sizes[axis] == 1; });
    if (axes.empty())
      continue;
    LinearIndex rest = flat;
    for (int64_t axis : llvm::reverse(axes.drop_front()))
      std::tie(rest, source[axis]) = space.divide(rest, sizes[axis]);
    source[axes.front()] = rest;
  }
  return source;
}

static Coordinates throughSlice(tensor::ExtractSliceOp op,
                                const Coordinates &at, const Shapes &shapes) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  const LinearIndex *next = at.begin();
  Coordinates source;
  for (auto [axis, offset, stride] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
    LinearIndex &index = source.emplace_back();
    index.add(shapes.getIndex(offset));
    if (!dropped[axis])
      index.add(*next++, shapes.getIndex(stride));
  }
  return source;
}

Coordinates tenon::lookThroughView(Operation *view, const Coordinates &at,
                                   const Shapes &shapes, IndexSpace &space) {
  return TypeSwitch<Operation *, Coordinates>(view)
      .Case([&](TransposeOp op) {
        Coordinates source(at.size());
        for (auto [axis, index] : llvm::zip(op.getPermutation(), at))
          source[axis] = index;
        return source;
      })
      .Case([&](BroadcastOp op) {
        return llvm::map_to_vector<4>(op.getAxes(),
                                      [&](int64_t axis) { return at[axis]; });
      })
      .Case([&](tensor::ExpandShapeOp op) {
        Shape sizes = shapes.of(op.getResult());
        Coordinates source;
        for (const ReassociationIndices &group : op.getReassociationIndices())
          source.push_back(
              space.linearize(ArrayRef(at).slice(group.front(), group.size()),
                              denseStrides(ArrayRef(sizes).slice(
                                  group.front(), group.size()))));
        return source;
      })
      .Case([&](tensor::CollapseShapeOp op) {
        return throughCollapse(op, at, shapes, space);
      })
      .Case([&](tensor::ExtractSliceOp op) {
        return throughSlice(op, at, shapes);
      })
      .Case([&](tensor::CastOp) { return at; });
}

static Size getCommonDivisor(const Size &lhs, const Size &rhs) {
  if (rhs == 0)
    return lhs;
  SmallVector<Symbol> shared;
  std::ranges::set_intersection(lhs.getSymbols(), rhs.getSymbols(),
                                std::back_inserter(shared));
  Size divisor = std::gcd(lhs.getFactor(), rhs.getFactor());
  for (const Symbol &symbol : shared)
    divisor = divisor * symbol;
  return divisor;
}

/// Like IndexSpace::divide, but 48 + i is 1 and 16 + i in units of 32.
static std::pair<LinearIndex, LinearIndex>
divideWithCarry(LinearIndex index, const Size &divisor, IndexSpace &space) {
  auto isPositive = [](const Term &term) { return term.scale.getFactor() > 0; };
  int64_t carry = 0;
  if (divisor.isConstant() && llvm::all_of(index.terms, isPositive)) {
    int64_t number = index.takeNumber();
    carry = number / divisor.max();
    index.add(number % divisor.max());
  }
  std::pair<LinearIndex, LinearIndex> parts = space.divide(index, divisor);
  parts.first.add(carry);
  return parts;
}

Coordinates tenon::delinearize(LinearIndex flat, const Shape &shape,
                               IndexSpace &space) {
  Coordinates at(shape.size());
  for (auto [index, size] : llvm::reverse(llvm::zip_equal(at, shape)))
    std::tie(flat, index) = divideWithCarry(flat, size, space);
  return at;
}

/// An axis is counted in *runs*, as long as can be, that lie wholly inside or
/// outside the source. Only the number of the run is tested and clamped, so
/// within one the index stays linear, and a vector stays whole:
///
///   48 elements at 16 of 64, with i = 16 a + b:  source[16 clamp(a - 1) + b]
std::optional<Insertion> tenon::lookIntoInsertion(tensor::InsertSliceOp op,
                                                  const Coordinates &at,
                                                  const Shapes &shapes,
                                                  IndexSpace &space) {
  Insertion found;
  bool isPossible = true;
  auto confine = [&](const LinearIndex &index, const Size &limit) {
    if (std::optional<bool> holds = space.isWithin(index, limit)) {
      isPossible &= *holds;
      return index;
    }
    found.conditions.push_back({index, limit});
    return space.clamp(index, limit);
  };
  auto exactly = [](const Size &size, const Size &divisor) {
    return size.divide(divisor).value_or(0);
  };

  for (auto [index, whole, size, start, step] :
       llvm::zip_equal(at, shapes.of(op), shapes.of(op.getSource()),
                       op.getMixedOffsets(), op.getMixedStrides())) {
    Size offset = shapes.getIndex(start), stride = shapes.getIndex(step);
    if (stride == 1 && size == whole) {
      found.at.push_back(index);
    } else if (stride == 1) {
      Size run = getCommonDivisor(getCommonDivisor(whole, size), offset);
      auto [number, inRun] = divideWithCarry(index, run, space);
      number.add(exactly(offset, run) * -1);
      inRun.add(confine(number, exactly(size, run)), run);
      found.at.push_back(inRun);
    } else {
      Size sign = stride.getFactor() < 0 ? -1 : 1;
      LinearIndex distance;
      distance.add(index, sign);
      distance.add(offset * sign * -1);
      distance = confine(distance, size * stride * sign);
      if (!isPossible)
        break;
      auto [steps, gap] = space.divide(distance, stride * sign);
      confine(gap, 1);
      found.at.push_back(steps);
    }
  }
  return isPossible ? std::optional(found) : std::nullopt;
}
