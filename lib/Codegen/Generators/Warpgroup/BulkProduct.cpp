//===- BulkProduct.cpp - What a warpgroup schedule refers to --------------===//

#include "Generators/Warpgroup/BulkProduct.h"

#include "Cost/Model.h"
#include "Cost/Traffic.h"
#include "Fusion/Decoding.h"
#include "Tile/StepRange.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

/// That of a tensor map, with room to round up to whole tiles.
constexpr int64_t maxSize = 1 << 30;

//===----------------------------------------------------------------------===//
// The product
//===----------------------------------------------------------------------===//

/// Side by side for many outputs, a division takes as many instructions as a
/// library's function does.
static int weigh(const Node &node) {
  constexpr int function = 16;
  return node.value.getDefiningOp<arith::DivFOp>()
             ? function
             : std::min(weighCompute(node), function);
}

/// The bytes of L2 that stay while the rest streams through.
static int64_t getResidentBytes(const Target &target) {
  constexpr int64_t percent = 24;
  return target.cacheBytes * percent / 100;
}

static std::optional<int> findStackedSide(const BulkProduct &product) {
  auto [sides, steps, batch] = product.getSizes(model::getLargest);
  int longer = sides[1] > sides[0];
  const std::optional<BulkFeed> &feed = product.inPlace[longer];
  bool isGathered =
      feed && llvm::is_contained(llvm::map_range(feed->views.front().batch,
                                                 std::mem_fn(&Term::kind)),
                                 Term::Kind::Digit);
  int64_t lines = sides[longer] * product.countNodes(longer);
  if (!isGathered || batch == 1 ||
      lines * steps <= getResidentBytes(product.target) / product.operandBytes)
    return std::nullopt;
  return 1 - longer;
}

BulkProduct::BulkProduct(const Product &product, bool isSwapped)
    : Product(product),
      inPlace{BulkFeed::inPlace(product, 0), BulkFeed::inPlace(product, 1)},
      repacked{BulkFeed::repacked(product, 0), BulkFeed::repacked(product, 1)},
      packed(factors[1].isDecoded &&
             (!factors[0].isDecoded ||
              factors[1].size.max() >= factors[0].size.max())),
      filled(BulkFeed::filled(product, packed)), isSwapped(isSwapped),
      partialSteps(getScaleRun(getDepth(product))) {
  static_assert(lineBytes <= maxNarrowSteps);
  stacked = findStackedSide(*this);
  if (factors[packed].isDecoded) {
    lookups = countLookups(fusion, factors[packed].getNode());
    packedBytes = countPackedBytes(fusion, factors[packed].getNode());
    decodingWeight = weighDecoding(fusion, factors[packed].getNode());
  }
  for (const Node &node : fusion.nodes) {
    auto spans = [&](const Factor &factor) {
      return llvm::any_of(factor.axes,
                          [&](AxisId axis) { return node.axes[axis]; });
    };
    if (node.axes[steps.back()])
      continue;
    if (node.kind == Node::Kind::Compute)
      epilogueWeight += weigh(node);
    readsMatrix |=
        node.kind == Node::Kind::Load && llvm::all_of(factors, spans);
  }

  const Access &store = fusion.stores.front().access;
  const Factor &columns = factors[isSwapped ? 0 : 1];
  resultBytes = store.getElementBytes();
  int whole = pieceBytes / resultBytes;
  storedWidth = getAlignedWidth(fusion, store, columns.axes.back(), whole);
  bool hasRows = fusion.stores.size() == 1 &&
                 isContiguous(fusion, store, columns.axes.back());
  bool hasPlainRows = hasRows && fusion.space.listDigits(store.offset).empty();
  hasScatteredRows = hasRows && !hasPlainRows && columns.axes.size() == 1 &&
                     storedWidth == whole;
  hasOddRows = hasPlainRows && columns.axes.size() == 1 && !isSwapped &&
               resultBytes <= 2 && storedWidth * 4 <= whole;
  // A bulk store does not stop inside a piece, even at the end of a row.
  if (hasPlainRows && storedWidth == whole)
    result = BulkView::find(fusion, store, columns.axes,
                            factors[isSwapped ? 1 : 0].axes, batch);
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

/// Windows need lines along the side, which only 16-bit operands can have.
static Product useAnyRange(const Product &product) {
  std::optional<StepRange> range = findRange(product);
  if (!range || product.operandBytes != 2 || product.length.max() > maxSize ||
      product.fusion.isOrdered())
    return product;
  return unmask(product, *range).value_or(product);
}

static std::optional<BulkProduct>
matchAxes(const Fusion &fusion, const Target &target, const ProductAxes &axes) {
  std::optional<Product> product = Product::match(fusion, target, axes);
  // Warpgroups multiply the types that single warps do, but for f64.
  if (!product || product->instruction.isDouble())
    return std::nullopt;
  auto [sides, steps, batch] = product->getSizes(model::getLargest);
  BulkProduct bulk(useAnyRange(*product), /*isSwapped=*/false);
  int contractions = bulk.countContractions();
  bool isGated = contractions == 2 && fusion.stores.size() == 1 &&
                 bulk.countNodes(0) * bulk.countNodes(1) == 2;
  if (std::max({sides[0], sides[1], steps, batch}) > maxSize ||
      (contractions > 1 && !isGated))
    return std::nullopt;
  return bulk;
}

std::optional<BulkProduct> BulkProduct::match(const Fusion &fusion,
                                              const Target &target) {
  if (!hasMatrixProducts(fusion))
    return std::nullopt;
  ProductAxes axes(fusion, *fusion.getReductions().front());
  std::optional<BulkProduct> whole = matchAxes(fusion, target, axes);
  // Blocks of scales cut a side into runs too, which is no reason to part them.
  if (whole && whole->isScaled() && whole->inPlace[0] && whole->inPlace[1])
    return whole;
  // Rows that are evenly spaced only in runs can stay where they are, if each
  // run is long enough to count as a matrix of the batch. A run that would
  // limit the tile is the second choice.
  if (axes.m.size() > 1 || axes.n.size() > 1)
    for (int shortest : {maxSide, groupRows})
      if (std::optional<BulkProduct> inRuns =
              matchAxes(fusion, target, splitIntoRuns(fusion, axes, shortest));
          inRuns && inRuns->inPlace[0] && inRuns->inPlace[1])
        return inRuns;
  return whole;
}

//===----------------------------------------------------------------------===//
// Its tiles
//===----------------------------------------------------------------------===//

BulkTiling BulkTiling::of(const BulkProduct &product, WarpgroupScheduleAttr s) {
  return {.product = &product,
          .extent = {s.getM(), s.getN()},
          .cluster = {s.getClusterM(), s.getClusterN()},
          .consumers = s.getConsumers(),
          .teams = s.getTeams(),
          .stages = s.getStages(),
          .band = s.getBand(),
          .splits = s.getSplits(),
          .sharers = s.getSharers(),
          .repacks = {s.getRepackM(), s.getRepackN()},
          .decodes = s.getDecode()};
}

WarpgroupScheduleAttr BulkTiling::getSchedule() const {
  return WarpgroupScheduleAttr::get(
      product->sumType.getContext(), extent[0], extent[1], consumers, teams,
      stages, cluster[0], cluster[1], band, splits, repacks[0], repacks[1],
      product->isSwapped, sharers, decodes);
}

int BulkTiling::countFillers() const {
  // A lane holds two slabs' worth of so many bytes, besides their scales.
  constexpr double perLane = 160;
  if (!decodes)
    return 0;
  double bytes =
      product->packedBytes * countLines(product->packed) * getDepth(*product);
  // Each crew needs a stage.
  int64_t warps =
      std::max<int64_t>(std::llround(std::ceil(bytes / perLane / warpSize)),
                        model::ceilDiv(warpsPerGroup, std::max(stages, 1)));
  return model::roundUp(warps, 1, warpsPerGroup);
}

Exit BulkTiling::getExit() const {
  const BulkProduct &p = *product;
  if (splits > 1)
    return Exit::ByRows;
  // A warpgroup's warps stay together only if each finishes all of its tiles.
  if (p.isSwapped)
    return p.result && p.resultBytes == 2 && !p.readsMatrix && sharers == 1
               ? Exit::Transposed
               : Exit::ByRows;
  int bytes = extent[1] * p.resultBytes;
  bool fillsALine = bytes >= lineBytes && p.hasLightEpilogue();
  if (p.result && bytes % (fillsALine ? pieceBytes : lineBytes) == 0)
    return Exit::InBulk;
  if (p.hasScatteredRows && bytes % lineBytes == 0)
    return Exit::Scattered;
  return p.hasOddRows && fillsALine ? Exit::Shifted : Exit::ByRows;
}

int BulkTiling::countScales() const {
  int rows = extent[0] / consumers;
  return product->countScales(0, rows, rows / (groupRows / 2)) +
         product->countScales(1, extent[1], extent[1] / 4);
}

int BulkTiling::getAlignment(int side) const {
  int run = product->getScaleRun(side, extent[side]);
  if (!overlaps())
    return side == 0 ? std::max(warpRows, run) : extent[1];
  // A box can start in any row, but only at a whole piece of one.
  bool isDown = side == (product->isSwapped ? 1 : 0);
  return isDown && getFeed(side).isAlongSteps
             ? run
             : std::max(std::gcd(extent[side], pieceBytes), run);
}

int64_t BulkTiling::countPatches(const ProductSizes &sizes) const {
  auto count = [&](int side) {
    return llvm::divideCeil(sizes.sides[side], extent[side] * cluster[side]);
  };
  return llvm::SaturatingMultiply<uint32_t>(
      sizes.batch, llvm::SaturatingMultiply<uint32_t>(count(0), count(1)));
}

int BulkTiling::countResident() const {
  // A cluster lies within one group of about 16 units. They come in pairs, and
  // the groups differ from card to card, so larger clusters leave some idle.
  int blocks = getClusterSize();
  int usable = product->target.computeUnits * (blocks > 2 ? 10 : 11) / 11;
  return std::max(usable / blocks, 1);
}

int BulkTiling::getBand() const {
  // A prime, lest some blocks get all the idle tiles of a band.
  constexpr int tallest = 16, ofStack = 13;
  if (band != 0)
    return band;
  if (product->stacked)
    return ofStack;
  const Target &target = product->target;
  ProductSizes sizes = product->getSizes(model::getLargest);
  int64_t m = sizes.sides[0] * product->countNodes(0);
  int64_t n = sizes.sides[1] * product->countNodes(1);
  int rows = countLines(0) * cluster[0];
  // If all tiles run together, those that share the larger operand should be
  // neighbours. Far apart, they are up to half again as slow to get it.
  if (countPatches(sizes) <= countResident() * sizes.batch)
    return n > m && m > rows ? tallest : 1;
  // Otherwise those that do should form a square. A band can be taller while
  // its rows stay in L2.
  int64_t height = std::max<int64_t>(
      std::llround(
          std::sqrt(target.computeUnits * countLines(0) * countLines(1))),
      getResidentBytes(target) /
          std::max<int64_t>(sizes.steps * product->operandBytes, 1));
  // Where the columns are few, all of them already run together.
  if (n <= height / 2 && m > n)
    return 1;
  return model::roundDown(height / rows, 1, tallest);
}

/// The sums' bytes take as long as three slabs, and the fence after them as one
/// slab of the largest tile.
int BulkTiling::getHandover() const {
  return 3 + maxSide * maxSide / 2 / (countLines(0) * countLines(1));
}

int BulkTiling::getConsumerRegisters() const {
  // They come in eights, and the block starts with the same in each thread.
  constexpr int perUnit = model::registersPerUnit / groupThreads, most = 248;
  int groups = consumers * teams;
  int atStart = perUnit / (groups + 1) / 8 * 8 * (groups + 1);
  return std::min((atStart - getProducerRegisters()) / groups / 8 * 8, most);
}

int BulkTiling::getSharedBytes() const {
  // Two atoms hold the barriers, and what aligning the rest may skip.
  int warps = consumers * teams * warpsPerGroup;
  return stages * getStageBytes() + warps * stagingBoxes * boxBytes +
         2 * atomBytes;
}
