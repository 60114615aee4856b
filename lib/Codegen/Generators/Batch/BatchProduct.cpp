//===- BatchProduct.cpp - Many small products, as a block sees them -------===//

#include "Generators/Batch/BatchProduct.h"

#include "Generators/Tiled/Tiling.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::batch;
using llvm::alignTo;
using llvm::divideCeilSigned;

/// Bounds on what a thread unrolls, which keep compile times sane.
constexpr int maxSide = 128, maxSums = 128, maxUnroll = 16, maxSpacing = 16;
constexpr int maxVector = 16, maxVectors = 128;

bool Matrices::isFlat(const Fusion &fusion, const Access &access) const {
  Size stride = 1;
  for (AxisId axis : llvm::reverse(axes)) {
    if (fusion.space.getStride(access.offset, axis) != stride)
      return false;
    stride = stride * fusion.space.getSize(axis);
  }
  return true;
}

//===----------------------------------------------------------------------===//
// The product
//===----------------------------------------------------------------------===//

bool SmallProduct::match(Verifier &check, bool isFma) {
  const Fusion &fusion = check.fusion;
  if (!isTileable(check, "batch"))
    return false;
  ProductAxes axes(fusion, *fusion.getReductions().front());
  auto isSmall = [&](ArrayRef<AxisId> side) {
    Size size = fusion.space.getSize(side);
    return size.isConstant() && size.max() > 1 && size.max() <= maxSide;
  };
  std::optional<Product> product =
      Product::matchLone(fusion, check.target, isFma);
  return check.require(!axes.batch.empty() && isSmall(axes.m) &&
                           isSmall(axes.n) && isSmall(axes.k),
                       "batch needs several products, whose sides are fixed "
                       "and from 2 to " +
                           Twine(maxSide)) &&
         check.require(product && !product->isScaled(),
                       "batch needs fma or a matrix instruction, but " +
                           check.target.arch + " has none for these factors");
}

SmallProduct::SmallProduct(const Fusion &fusion, const Target &target,
                           bool isFma)
    : Product(Product::matchLone(fusion, target, isFma).value()),
      units{instruction.m, instruction.n, instruction.k},
      lanes{deal(M).countLanes(), deal(N).countLanes(), deal(K).countLanes()},
      runs{1, 1, instruction.lhs.getRunInRow()} {
  const Reduction &reduction = *fusion.getReductions().front();
  std::array groups = {factors[M].axes, factors[N].axes, steps};
  for (Side side : {M, N, K})
    sizes[side] = static_cast<int>(fusion.space.getSize(groups[side]).max());

  auto list = [&](PerSide<Side> sides, const Access *largest,
                  ArrayRef<NodeId> roots) {
    auto [outer, inner] = sides;
    if (largest && getDistance(fusion, *largest, groups[outer].back()) <
                       getDistance(fusion, *largest, groups[inner].back()))
      std::swap(outer, inner);
    Matrices matrices = {batch, sides};
    matrices.axes.append(groups[outer]);
    matrices.axes.append(groups[inner]);
    matrices.strides[outer] = sizes[inner];
    matrices.strides[inner] = 1;
    matrices.size = sizes[outer] * sizes[inner];
    if (largest && matrices.isFlat(fusion, *largest)) {
      matrices.lead = largest;
      matrices.width = target.vectorBytes / largest->getElementBytes();
    }
    for (NodeId load : fusion.getLoads(roots))
      matrices.gathers += !matrices.isFlat(fusion, fusion.nodes[load].access);
    return matrices;
  };

  for (Side side : {M, N}) {
    NodeId id = factors[side].getNode();
    Matrices &factor = operands[side];
    factor = list({side, K}, factors[side].lead, id);
    factor.node = id;
    factor.layout = &getLayout(side);
    factor.type = isFma ? getElementTypeOrSelf(fusion.nodes[id].value)
                        : factors[side].type;
    factor.isAsync = target.hasAsyncCopy && factor.lead &&
                     findPlainLoad(fusion, id, factor.type);
  }
  Matrices &result = operands.back();
  result = list({M, N}, Stream::ofStores(fusion).lead,
                fusion.getStoredNodes(Per::Output));
  result.node = reduction.total;
  result.layout = &instruction.sum;
  result.type = getElementTypeOrSelf(reduction.op->getResult(0));
}

//===----------------------------------------------------------------------===//
// Its division among threads
//===----------------------------------------------------------------------===//

Division Division::of(const SmallProduct &product, BatchScheduleAttr s) {
  return {.product = &product,
          .part = {s.getRows(), s.getColumns()},
          .spacing = {s.getSpacingM(), s.getSpacingN(), s.getSpacingK()},
          .matrices = s.getMatrices(),
          .turns = s.getTurns(),
          .unroll = s.getUnroll(),
          .vector = s.getVector(),
          .occupancy = s.getOccupancy()};
}

BatchScheduleAttr Division::getSchedule() const {
  return BatchScheduleAttr::get(product->operands.back().type.getContext(),
                                matrices, turns, part[M], part[N],
                                product->isFma(), unroll, spacing[M],
                                spacing[N], spacing[K], vector, occupancy);
}

int Division::countTeams(Side side) const {
  return side == K ? 1 : divideCeilSigned(product->sizes[side], part[side]);
}

int Division::countBusyThreads() const {
  return matrices * countTeams() * product->instruction.countLanes();
}

int Division::countThreads() const {
  return alignTo<int>(countBusyThreads(), product->target.subgroupSize);
}

int Division::getExtent(Side side) const {
  return side == K
             ? alignTo<int>(product->sizes[K], product->lanes[K] * spacing[K])
             : part[side];
}

/// Single threads take turns along a side, as the lanes of a subgroup do.
int Division::getTeamStride(Side side) const {
  return product->isFma() ? spacing[side] : getExtent(side);
}

int Division::place(Side side, int position) const {
  int unit = product->units[side];
  return product->deal(side, spacing[side])
      .getPosition(position / unit, position % unit,
                   product->isFma() ? countTeams(side) : 1);
}

int Division::getReach(Side side, const Matrices &operand) const {
  Cell last = operand.layout->locate(product->instruction.countLanes() - 1, 0);
  return (countTeams(side) - 1) * getTeamStride(side) +
         place(side, side == operand.sides[0] ? last.row : last.column);
}

int Division::countSums() const {
  return turns * divideCeilSigned(part[M], product->units[M]) *
         divideCeilSigned(part[N], product->units[N]) *
         product->instruction.sum.size();
}

/// A run may start anywhere in a vector, and end anywhere in another.
int Division::getRhsOffset() const {
  const Matrices &lhs = product->operands[M];
  return alignTo<int>((countMatrices() * lhs.size + 2 * lhs.width) *
                          lhs.getBytes(),
                      product->target.vectorBytes);
}

int Division::getSharedBytes() const {
  const Matrices &result = product->operands.back();
  int bytes = (countMatrices() * result.size + vector) * result.getBytes();
  for (Side side : {M, N}) {
    // Lanes whose positions are padding read past the last matrix.
    const Matrices &factor = product->operands[side];
    int end = (countMatrices() - 1) * factor.size + 2 * factor.width + 1;
    for (Side each : factor.sides)
      end += (countTeams(each) * getExtent(each) - 1) * factor.strides[each];
    bytes = std::max(bytes, (side == N ? getRhsOffset() : 0) +
                                end * factor.getBytes());
  }
  return alignTo<int>(bytes, product->target.vectorBytes);
}

bool Division::verify(Verifier &check) const {
  const Target &target = product->target;
  auto isPart = [&](Side side, StringRef field, StringRef spacingField) {
    int lanes = product->lanes[side];
    return check.isInRange(field, part[side], maxSide) &&
           check.isInRange(spacingField, spacing[side], maxSpacing) &&
           check.require(part[side] % (lanes * spacing[side]) == 0,
                         field + " must be a multiple of " + Twine(lanes) +
                             " times " + spacingField);
  };
  auto isMovable = [&](const Matrices &operand, int width) {
    return check.isInRange("vectors per thread",
                           divideCeilSigned(countMatrices() * operand.size,
                                            width * countThreads()),
                           maxVectors);
  };
  int slots = product->units[K] / product->lanes[K];
  return isPart(M, "rows", "spacing_m") && isPart(N, "columns", "spacing_n") &&
         check.hasEnoughSums(
             product->instruction,
             divideCeilSigned(part[M], product->units[M]) *
                 divideCeilSigned(part[N], product->units[N])) &&
         check.isInRange("spacing_k", spacing[K], maxSpacing) &&
         check.isInRange("unroll", unroll, maxUnroll) &&
         check.require(unroll * slots % spacing[K] == 0,
                       "spacing_k must divide " + Twine(slots) +
                           " times unroll") &&
         check.isInRange("matrices", matrices, target.maxBlockThreads) &&
         check.isInRange("turns", turns, maxSums) &&
         check.isPowerOfTwo("vector", vector, maxVector) &&
         check.isInRange("threads", countThreads(), target.maxBlockThreads) &&
         check.isInRange("sums per thread", countSums(), maxSums) &&
         check.isOccupancy(occupancy, countThreads(), product->instruction) &&
         isMovable(product->operands[M], product->operands[M].width) &&
         isMovable(product->operands[N], product->operands[N].width) &&
         isMovable(product->operands.back(), vector) &&
         check.fitsSharedMemory("matrices and turns", getSharedBytes());
}
