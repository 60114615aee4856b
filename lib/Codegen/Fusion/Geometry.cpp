//===- Geometry.cpp - Which axis a schedule's fields refer to -------------===//

#include "Fusion/Geometry.h"

#include <limits>
#include <numeric>

using namespace mlir;
using namespace tenon;

constexpr int64_t farthest = std::numeric_limits<int64_t>::max();

const Access *tenon::findLargestLoad(const Fusion &fusion,
                                     ArrayRef<NodeId> roots) {
  SmallVector<NodeId> loads = fusion.getLoads(roots);
  if (loads.empty())
    return nullptr;
  auto bytes = [&](NodeId id) {
    return fusion.getFootprint(fusion.nodes[id].access).max();
  };
  return &fusion.nodes[*std::ranges::max_element(loads, {}, bytes)].access;
}

int64_t tenon::getDistance(const Fusion &fusion, const Access &access,
                           AxisId axis) {
  std::optional<Size> stride = fusion.space.getStride(access.offset, axis);
  if (stride)
    return *stride == 0 ? farthest : stride->max();
  // An index that is divided mostly steps through the innermost axis. One that
  // is clamped or loaded steps through its own.
  int64_t distance = 2;
  for (const Term &term : access.offset.terms)
    if (term.kind == Term::Kind::Digit)
      if (const Digit &digit = fusion.space.getDigits()[term.id];
          digit.axes[axis] && digit.kind >= Digit::Kind::Clamped)
        distance = std::max(distance, term.scale.max());
  return distance;
}

bool tenon::isContiguous(const Fusion &fusion, const Access &access,
                         AxisId axis) {
  return fusion.space.getStride(access.offset, axis) == 1;
}

/// What divides each position along `axis` at which `term` changes; 0 if it
/// does so only with another node.
static int64_t getPeriod(const IndexSpace &space, const Term &term,
                         AxisId axis) {
  if (!space.getAxes({{term}})[axis])
    return 0;
  if (term.kind == Term::Kind::Axis)
    return 1;
  const Digit &digit = space.getDigits()[term.id];
  if (digit.kind == Digit::Kind::Loaded)
    return 0;
  if (digit.kind != Digit::Kind::Quotient ||
      space.getStride(digit.dividend, axis) != 1)
    return 1;
  int64_t period = digit.divisor.getFactor();
  for (const Term &other : digit.dividend.terms)
    if (!other.is(Term::Kind::Axis, axis))
      period = std::gcd(period, other.scale.getFactor());
  return period;
}

int tenon::getEqualRun(const Fusion &fusion, NodeId node,
                       ArrayRef<AxisId> group, int limit) {
  const IndexSpace &space = fusion.space;
  Size inner = 1;
  for (; !group.empty() && !fusion.nodes[node].axes[group.back()];
       group = group.drop_back())
    inner = inner * space.getSize(group.back());
  if (group.empty())
    return limit;

  AxisId axis = group.back();
  int64_t period = group.size() > 1 ? space.getSize(axis).getFactor() : 0;
  for (NodeId id : fusion.getNeeded(node)) {
    const Node &needed = fusion.nodes[id];
    if (needed.kind == Node::Kind::Total && needed.axes[axis])
      period = 1;
    for (const Term &term : needed.access.offset.terms)
      period = std::gcd(period, getPeriod(space, term, axis));
  }
  return static_cast<int>(std::gcd(limit, inner.getFactor() * period));
}

int tenon::getAlignedWidth(const Fusion &fusion, const Access &access,
                           AxisId axis, int limit) {
  if (!isContiguous(fusion, access, axis))
    return 1;
  int64_t width = std::gcd(limit, access.alignment / access.getElementBytes());
  for (const Term &term : access.offset.terms)
    width = std::gcd(width, term.is(Term::Kind::Axis, axis)
                                ? fusion.space.getSize(axis).getFactor()
                                : term.scale.getFactor());
  return static_cast<int>(width);
}

bool tenon::canPeel(const Fusion &fusion, const Stream &stream, AxisId axis) {
  auto isLinear = [&](AxisId other) {
    return fusion.space.getStride(stream.lead->offset, other).has_value();
  };
  // A thread peels once, so no other axis that it walks may move the lead.
  auto keepsPhase = [&](AxisId other) {
    return other == axis ||
           (!fusion.space.isReduced(axis) &&
            fusion.space.getStride(stream.lead->offset, other) == 0);
  };
  return isContiguous(fusion, *stream.lead, axis) &&
         llvm::all_of(stream.parallel, isLinear) &&
         llvm::all_of(stream.reduced, keepsPhase);
}

bool tenon::canOverhang(const Fusion &fusion, const Stream &stream, int width) {
  AxisId axis = stream.parallel.back();
  std::optional<Size> pitch =
      fusion.space.getStride(stream.lead->offset, stream.reduced.back());
  auto ignoresAxis = [&](NodeId id) {
    const Node &node = fusion.nodes[id];
    return &node.access == stream.lead || !node.axes[axis] ||
           node.kind == Node::Kind::Compute;
  };
  return stream.reduced.size() == 1 && pitch && pitch->min() >= width &&
         isContiguous(fusion, *stream.lead, axis) &&
         llvm::all_of(fusion.getNeeded(fusion.getReducedNodes()), ignoresAxis);
}

int tenon::getAlignmentPeriod(const Fusion &fusion, const Access &access,
                              AxisId axis, int boundary) {
  int64_t elements = boundary / access.getElementBytes();
  Size stride = fusion.space.getStride(access.offset, axis).value_or(1);
  return static_cast<int>(elements / std::gcd(elements, stride.getFactor()));
}

static Axes orderBy(const Fusion &fusion, const Access &access,
                    ArrayRef<AxisId> axes) {
  Axes ordered(axes);
  std::ranges::sort(ordered, {}, [&](AxisId axis) {
    return std::pair(-getDistance(fusion, access, axis), axis);
  });
  return ordered;
}

static Stream ledBy(const Fusion &fusion, const Access &lead) {
  ArrayRef<AxisId> reduced = fusion.space.getReducedAxes();
  return {&lead, orderBy(fusion, lead, fusion.space.getParallelAxes()),
          fusion.isOrdered() ? Axes(reduced) : orderBy(fusion, lead, reduced)};
}

Stream Stream::ofStores(const Fusion &fusion) {
  return ledBy(
      fusion, std::ranges::max_element(fusion.stores, {}, &Store::per)->access);
}

Stream Stream::ofReduction(const Fusion &fusion) {
  const Access *lead = findLargestLoad(fusion, fusion.getReducedNodes());
  if (!lead)
    return ofStores(fusion);

  Stream stream = ledBy(fusion, *lead);
  AxisId outermost = stream.parallel.front();
  if (stream.parallel.size() > 1 &&
      getDistance(fusion, *lead, outermost) == farthest) {
    stream.column = outermost;
    stream.parallel.erase(stream.parallel.begin());
  }
  return stream;
}

bool tenon::isLoneProduct(const Fusion &fusion) {
  SmallVector<const Reduction *> reductions = fusion.getReductions();
  return reductions.size() == 1 && reductions.front()->isContraction() &&
         !fusion.isChained();
}

bool tenon::hasMatrixProducts(const Fusion &fusion) {
  SmallVector<const Reduction *> reductions = fusion.getReductions();
  if (reductions.empty() || fusion.isChained() ||
      !llvm::all_of(reductions, std::mem_fn(&Reduction::isContraction)))
    return false;
  ProductAxes axes(fusion, *reductions.front());
  return !axes.m.empty() && !axes.n.empty();
}

ProductAxes::ProductAxes(const Fusion &fusion, const Reduction &contraction)
    : lhs(contraction.inputs[0]), rhs(contraction.inputs[1]),
      k(Stream::ofReduction(fusion).reduced) {
  Axes parallel = Stream::ofStores(fusion).parallel;
  if (fusion.nodes[lhs].axes[parallel.back()])
    std::swap(lhs, rhs);
  for (AxisId axis : parallel) {
    bool inLhs = fusion.nodes[lhs].axes[axis];
    bool inRhs = fusion.nodes[rhs].axes[axis];
    (inLhs == inRhs ? batch : inLhs ? m : n).push_back(axis);
  }
}
