//===- BulkProduct.cpp - A product as Hopper's engines see it -------------===//

#include "Generators/Warpgroup/BulkProduct.h"

#include "Cost/Model.h"
#include "Cost/Traffic.h"
#include "Tile/MatrixProduct.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

/// The limits of a tensor map. Sizes leave room to round up to whole tiles.
constexpr size_t maxRank = 5;
constexpr int64_t maxSize = 1 << 30, maxStrideBytes = int64_t{1} << 39;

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

static std::optional<BulkView>
findView(const Fusion &fusion, const Access &access, ArrayRef<AxisId> inner,
         ArrayRef<AxisId> outer, ArrayRef<AxisId> batch) {
  if (!isEvenlySpaced(fusion, access, inner) ||
      !isEvenlySpaced(fusion, access, outer) ||
      !isContiguous(fusion, access, inner.back()) ||
      access.alignment < pieceBytes ||
      access.tensor.getDefiningOp<arith::ConstantOp>())
    return std::nullopt;

  int perPiece = pieceBytes / access.getElementBytes();
  auto isAddressable = [&](const Term &term) {
    if (term.is(Term::Kind::Axis, inner.back()))
      return true;
    bool isStride = term.kind == Term::Kind::Axis &&
                    term.scale.getFactor() > 0 &&
                    term.scale.max() < maxStrideBytes / pieceBytes * perPiece;
    return term.scale.isMultipleOf(perPiece) &&
           (isStride || term.kind == Term::Kind::Constant);
  };
  AxisSet moving = fusion.space.getAxes(access.offset);
  BulkView view{&access, Axes(inner), Axes(outer)};
  llvm::copy_if(llvm::reverse(batch), std::back_inserter(view.batch),
                [&](AxisId axis) { return moving[axis]; });
  if (!llvm::all_of(access.offset.terms, isAddressable) ||
      !moving[outer.back()] || 2 + view.batch.size() > maxRank)
    return std::nullopt;
  return view;
}

static BulkOperand describe(const Fusion &fusion, const ProductAxes &axes,
                            NodeId factor, ArrayRef<AxisId> side, Type type) {
  // Only 16-bit operands can be transposed on their way to the multipliers.
  const Access *lead = findLargestLoad(fusion, factor);
  bool isAlongSteps = !lead || getByteSize(type) != 2 ||
                      getDistance(fusion, *lead, axes.k.back()) <=
                          getDistance(fusion, *lead, side.back());
  BulkOperand operand{factor, Axes(side), std::nullopt, isAlongSteps};

  // The multipliers would truncate an f32 to TF32. Repacking rounds it.
  const Node &node = fusion.nodes[skipExtensions(fusion, factor)];
  if (node.kind == Node::Kind::Load && node.access.getElementType() == type &&
      !type.isF32())
    operand.view =
        isAlongSteps ? findView(fusion, node.access, axes.k, side, axes.batch)
                     : findView(fusion, node.access, side, axes.k, axes.batch);

  // Of a `?`, no divisor above 16 is known.
  int elements = std::min(model::sectorBytes / getByteSize(type), 16);
  operand.isUnaligned =
      operand.view &&
      !fusion.space.getStride(node.access.offset, operand.view->down.back())
           .value_or(0)
           .isMultipleOf(elements);
  return operand;
}

static BulkProduct describe(const Fusion &fusion, const ProductAxes &axes,
                            Type type) {
  BulkProduct product{axes, type,
                      describe(fusion, axes, axes.lhs, axes.m, type),
                      describe(fusion, axes, axes.rhs, axes.n, type)};
  // A bulk store does not stop inside a piece, even at the end of a row.
  const Access &store = fusion.stores.front().access;
  if (fusion.stores.size() == 1 && axes.n.size() == 1 &&
      fusion.space.getSize(axes.n).isMultipleOf(pieceBytes /
                                                store.getElementBytes()))
    product.result = findView(fusion, store, axes.n, axes.m, axes.batch);
  return product;
}

static ProductAxes splitIntoRuns(const Fusion &fusion, ProductAxes axes,
                                 int shortest) {
  for (Axes *side : {&axes.m, &axes.n})
    if (Size run = fusion.space.getSize(side->back());
        run.min() >= groupRows && run.max() >= shortest) {
      llvm::append_range(axes.batch, llvm::drop_end(*side));
      *side = {side->back()};
    }
  return axes;
}

std::optional<BulkProduct> BulkProduct::match(const Fusion &fusion,
                                              const Target &target) {
  if (!isLoneProduct(fusion))
    return std::nullopt;
  const Reduction &contraction = *fusion.getReductions().front();
  // Warpgroups multiply the types that single warps do, but for f64.
  const MatrixInstruction *instruction =
      findMatrixInstruction(fusion, contraction, target);
  if (!instruction || instruction->isDouble())
    return std::nullopt;
  Type type = getOperandType(*instruction, contraction.op->getContext());
  ProductAxes axes(fusion, contraction);

  auto fits = [&](ArrayRef<AxisId> group) {
    return fusion.space.getSize(group).max() <= maxSize;
  };
  if (axes.m.empty() || axes.n.empty() || !fits(axes.m) || !fits(axes.n) ||
      !fits(axes.k) || !fits(axes.batch))
    return std::nullopt;

  // Rows that are evenly spaced only in runs can stay where they are, if each
  // run is long enough to count as a matrix of the batch. A run that would
  // limit the tile is the second choice.
  for (int shortest : {maxSide, groupRows}) {
    BulkProduct inRuns =
        describe(fusion, splitIntoRuns(fusion, axes, shortest), type);
    if (inRuns.lhs.view && inRuns.rhs.view && fits(inRuns.axes.batch))
      return inRuns;
  }
  return describe(fusion, axes, type);
}

BulkProduct BulkProduct::swap() const {
  BulkProduct other = {axes,      type, rhs, lhs, /*result=*/std::nullopt,
                       !isSwapped};
  std::swap(other.axes.m, other.axes.n);
  std::swap(other.axes.lhs, other.axes.rhs);
  return other;
}

int BulkProduct::getPadding(const Size &length) const {
  // Copies are fastest from whole cache lines, which a long row can afford.
  bool isLong = length.min() >= int64_t{8} * getDepth();
  return (isLong ? lineBytes : pieceBytes) / getByteSize(type);
}

bool BulkProduct::storesInBulk(WarpgroupScheduleAttr schedule) const {
  return result && schedule.getSplits() == 1 &&
         schedule.getN() * result->access->getElementBytes() % lineBytes == 0;
}

Size hopper::countLoadedLines(const Fusion &fusion, const BulkOperand &operand,
                              int extent, int sharers) {
  Size side = fusion.space.getSize(operand.side);
  if (!operand.isAlongSteps || side.max() > extent)
    return extent;
  if (sharers == 1)
    return side;
  // Each block's share is whole atoms.
  return static_cast<int64_t>(
      llvm::alignTo(side.max(), int64_t{sharers} * atomLines));
}

int hopper::getGranule(const BulkOperand &operand, int sharers) {
  return operand.isAlongSteps ? atomLines * sharers : groupRows;
}

int hopper::countUsedSteps(const Fusion &fusion, const BulkProduct &product) {
  int depth = product.getDepth();
  int64_t steps = std::min<int64_t>(fusion.getReducedSize().max(), depth);
  return static_cast<int>(llvm::alignTo(steps, depth / 4));
}

int hopper::countLoadedSteps(const Fusion &fusion, const BulkProduct &product,
                             int sharers) {
  return static_cast<int>(llvm::alignTo(countUsedSteps(fusion, product),
                                        int64_t{sharers} * atomLines));
}

int hopper::weighEpilogue(const Fusion &fusion) {
  AxisId step = fusion.space.getReducedAxes().back();
  int weight = 0;
  for (const Node &node : fusion.nodes)
    if (node.kind == Node::Kind::Compute && !node.axes[step])
      weight += weighCompute(node);
  return weight;
}

int hopper::countResidentClusters(const Target &target, int blocks) {
  // A cluster lies within one group of about 16 units. They come in pairs, and
  // the groups differ from card to card, so larger clusters leave some idle.
  int usable = target.computeUnits * (blocks > 2 ? 10 : 11) / 11;
  return std::max(usable / blocks, 1);
}

int hopper::getProducerRegisters(WarpgroupScheduleAttr schedule) {
  return schedule.getConsumers() > 2 ? 32 : 40;
}

int hopper::getConsumerRegisters(WarpgroupScheduleAttr schedule) {
  // They come in eights, and the block starts with the same in each thread.
  constexpr int perUnit = (64 << 10) / groupThreads, most = 248;
  int groups = schedule.getConsumers() * schedule.getTeams();
  int atStart = perUnit / (groups + 1) / 8 * 8 * (groups + 1);
  return std::min((atStart - getProducerRegisters(schedule)) / groups / 8 * 8,
                  most);
}

int hopper::getStageBytes(WarpgroupScheduleAttr schedule) {
  return (schedule.getM() + schedule.getN()) * lineBytes;
}

int hopper::getSharedBytes(WarpgroupScheduleAttr schedule) {
  // Two atoms hold the barriers, and what aligning the rest may skip.
  int warps = schedule.getConsumers() * schedule.getTeams() * warpsPerGroup;
  return schedule.getStages() * getStageBytes(schedule) +
         warps * stagingBoxes * boxBytes + 2 * atomBytes;
}
