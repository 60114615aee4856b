//===- BulkFeed.cpp - A factor as Hopper's engines see it -----------------===//

#include "Tile/Hopper/BulkFeed.h"

#include "Cost/Model.h"
#include "Fusion/Decoding.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

/// The limits of a tensor map.
constexpr size_t maxRank = 5;
constexpr int64_t maxStrideBytes = int64_t{1} << 39;

/// Whether `access` walks the axes of `group` as one.
static bool isEvenlySpaced(const Fusion &fusion, const Access &access,
                           ArrayRef<AxisId> group) {
  const IndexSpace &space = fusion.space;
  return llvm::all_of(llvm::zip(group, group.drop_front()), [&](auto pair) {
    auto [outer, inner] = pair;
    std::optional<Size> stride = space.getStride(access.offset, inner);
    return stride && space.getStride(access.offset, outer) ==
                         *stride * space.getSize(inner);
  });
}

/// Whether `index` is a start plus the position along `down`, and the start is
/// the same all over the `inner` axes.
static bool countsUp(const Fusion &fusion, const Digit &index,
                     ArrayRef<AxisId> down, const AxisSet &inner) {
  const Node &sum = fusion.nodes[fusion.nodes[index.node].operands.front()];
  return getComputation<arith::AddIOp>(sum) &&
         (fusion.nodes[sum.operands[0]].axes & inner).none() &&
         isPosition(fusion, sum.operands[1], down);
}

std::optional<BulkView> BulkView::find(const Fusion &fusion,
                                       const Access &access,
                                       ArrayRef<AxisId> along,
                                       ArrayRef<AxisId> down,
                                       ArrayRef<AxisId> batch) {
  if (!isEvenlySpaced(fusion, access, along) ||
      !isEvenlySpaced(fusion, access, down) ||
      !isContiguous(fusion, access, along.back()) ||
      access.alignment < pieceBytes ||
      access.tensor.getDefiningOp<arith::ConstantOp>())
    return std::nullopt;

  BulkView view{&access, Axes(along), Axes(down)};
  AxisSet inner = fusion.space.getAxes(access.offset);
  for (AxisId axis : llvm::reverse(batch)) {
    inner.reset(axis);
    llvm::copy_if(
        access.offset.terms, std::back_inserter(view.batch),
        [&](const Term &term) { return term.is(Term::Kind::Axis, axis); });
  }
  SmallVector<Size> pitches;
  for (const Term &term : access.offset.terms) {
    if (term.is(Term::Kind::Axis, down.back()))
      pitches.push_back(term.scale);
    if (term.kind != Term::Kind::Digit)
      continue;
    const Digit &digit = fusion.space.getDigits()[term.id];
    if (digit.kind != Digit::Kind::Loaded ||
        !llvm::isInt<32>(digit.divisor.max()))
      return std::nullopt;
    if (countsUp(fusion, digit, down, inner))
      pitches.push_back(term.scale);
    else if ((digit.axes & inner).any())
      return std::nullopt;
    view.batch.push_back(term);
  }

  int perPiece = pieceBytes / access.getElementBytes();
  auto isAddressable = [&](const Term &term) {
    if (term.is(Term::Kind::Axis, along.back()))
      return true;
    bool isStride = (term.kind == Term::Kind::Axis ||
                     llvm::is_contained(view.batch, term)) &&
                    term.scale.getFactor() > 0 &&
                    term.scale.max() < maxStrideBytes / pieceBytes * perPiece;
    return term.scale.isMultipleOf(perPiece) &&
           (isStride || term.kind == Term::Kind::Constant);
  };
  if (!llvm::all_of(access.offset.terms, isAddressable) ||
      pitches.size() != 1 || 2 + view.batch.size() > maxRank)
    return std::nullopt;
  view.pitch = pitches.front();
  return view;
}

SmallVector<Int> BulkView::locate(Evaluator &values, const Point &point) const {
  const IndexSpace &space = values.getFusion().space;
  return llvm::map_to_vector(batch, [&](const Term &term) {
    LinearIndex index = {{Term{term.kind, term.id, 1}}};
    Int first = values.evaluate(index, point);
    if (!space.getAxes(index)[down.back()])
      return first;
    // Both ends are checked, and a bad start then leads to no row past the
    // last.
    Int last = values.getBuilder().param(space.getSize(down)) - 1;
    return values.evaluate(index, values.locate(point, down, last)) - last;
  });
}

BulkFeed BulkFeed::repacked(const Product &product, int side) {
  BulkFeed feed = {product.factors[side]};
  feed.nodes.erase(llvm::unique(feed.nodes), feed.nodes.end());
  // Only 16-bit operands can be transposed on their way to the multipliers.
  feed.isAlongSteps |= product.operandBytes != 2;
  // A range may start at any step, but a box only at a whole piece of a line.
  feed.isAlongSteps &= !product.range;
  return feed;
}

std::optional<BulkFeed> BulkFeed::filled(const Product &product, int side) {
  BulkFeed feed = repacked(product, side);
  if (!feed.isDecoded || product.operandBytes != 2 || product.isScaled() ||
      product.range)
    return std::nullopt;
  // A piece has whole words.
  const Fusion &fusion = product.fusion;
  feed.isAlongSteps |=
      Packing(fusion, *feed.lead, product.steps.back()).countSharers() > 1;
  feed.isFilled = true;
  AxisId along = (feed.isAlongSteps ? product.steps : feed.axes).back();
  if (!fusion.space.getSize(along).isMultipleOf(pieceBytes / 2))
    return std::nullopt;
  return feed;
}

std::optional<BulkFeed> BulkFeed::inPlace(const Product &product, int side) {
  const Fusion &fusion = product.fusion;
  BulkFeed feed = repacked(product, side);
  // Threads can transpose the left factor, a word at a time.
  if (side == 0 && product.operandBytes == 4) {
    feed.isAlongSteps = product.factors[side].isAlongSteps;
    feed.isHeld = !feed.isAlongSteps;
  }
  ArrayRef<AxisId> along = product.steps, down = feed.axes;
  if (!feed.isAlongSteps)
    std::swap(along, down);

  // Of a `?`, no divisor above 16 is known.
  int elements = std::min(model::sectorBytes / product.operandBytes, 16);
  for (NodeId node : feed.nodes) {
    const Access *load = findPlainLoad(fusion, node, feed.type);
    std::optional<BulkView> view =
        load ? BulkView::find(fusion, *load, along, down, product.batch)
             : std::nullopt;
    if (!view)
      return std::nullopt;
    feed.views.push_back(*view);
    feed.isUnaligned |= !view->pitch.isMultipleOf(elements);
  }
  return feed;
}

Size BulkFeed::countLoadedLines(int extent, int loaders) const {
  if (!isAlongSteps || isFilled || size.max() > extent)
    return extent;
  if (loaders == 1)
    return size;
  // Each block's share is whole atoms.
  return static_cast<int64_t>(
      llvm::alignTo(size.max(), int64_t{loaders} * atomLines));
}

int hopper::countUsedSteps(const Product &product) {
  int depth = getDepth(product);
  if (product.range)
    return depth;
  return static_cast<int>(
      llvm::alignTo(model::atMost(product.length.max(), depth), depth / 4));
}
