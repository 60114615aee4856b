//===- Count.cpp - What a skinny product uses -----------------------------===//
//
// The kernel is as slow as the worst of its limits: memory; the busiest unit's
// share of L2; its loads and matrix instructions; the rounds of loads that wait
// for each other; and the rate at which blocks start. Nothing hides the time
// that a subgroup takes to issue its loads, or that a block takes to add up its
// slices.
//
//===----------------------------------------------------------------------===//

#include "Emit/Prelude.h"
#include "Generators/Skinny/Skinny.h"
#include "Generators/Skinny/Staging.h"
#include "Tile/SplitCost.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

constexpr int sharpness = 4;
/// How much of the small operand L1 keeps, beside a streamed large one.
constexpr double cachedBytes = 160e3;

SkinnyGenerator::Shape SkinnyGenerator::getShape(Pick pick) const {
  const SkinnyProduct &product = getProduct();
  auto [sides, steps, batch] = product.getSizes(pick);
  // Pieces are more of the batch, but have their columns in common.
  double shares = static_cast<double>(fusion.getReductions().size()) /
                  product.countContractions();
  Axes own = llvm::filter_to_vector(product.batch, [&](AxisId axis) {
    return fusion.parts == 1 ||
           fusion.nodes[product.columns.getNode()].axes[axis];
  });
  return {static_cast<double>(batch) * shares, static_cast<double>(sides[0]),
          static_cast<double>(sides[1]), static_cast<double>(steps),
          static_cast<double>(pick(fusion.space.getSize(own)))};
}

double SkinnyGenerator::countBytes(const SkinnySide &side) const {
  const SkinnyProduct &product = getProduct();
  if (side.isDecoded)
    return countPackedBytes(fusion, side.getNode()) *
           static_cast<double>(
               llvm::SmallDenseSet<NodeId>(side.nodes.begin(), side.nodes.end())
                   .size());
  int bytes = 0;
  for (NodeId id : fusion.getLoads(side.nodes))
    if (const Node &load = fusion.nodes[id];
        (load.axes[side.axis] || side.size == 1) &&
        load.axes[product.steps.back()])
      bytes += load.access.getElementBytes();
  return bytes;
}

SkinnyGenerator::Loads SkinnyGenerator::getLoads(Schedule s,
                                                 const SkinnySide &side) const {
  const SkinnyProduct &product = getProduct();
  if (!side.lead)
    return {};
  bool isLarge = &side == &product.rows;
  if (isLarge && side.isDecoded && !s.getPeel())
    return getPackedLoads(s);
  if (!isLarge && s.getStage())
    return {.count =
                std::max(s.getVector() * s.getUnroll() / Staging::width, 1),
            .registers = s.getVector() / 2};
  int fold = isLarge ? s.getFold() : 1;
  int tiles = isLarge ? s.getRows() : s.getColumns();
  SkinnySide folded = isLarge ? product.getRows(s) : side;
  Deal across = folded.deal(fusion, target, tiles);
  Deal depth(folded.layout, &Cell::column, s.getVector());
  int elementBytes = side.lead->getElementBytes();

  // A load looks up a line for each row or step that its lanes span, and again
  // for each part of the lanes that a wide load is issued in.
  int loadBytes = elementBytes, pieceBytes = elementBytes;
  int lines = target.subgroupSize;
  if (isContiguous(fusion, *side.lead, side.axis)) {
    loadBytes *= across.getRun();
    pieceBytes = loadBytes * across.countLanes();
    lines = depth.countLanes() * std::max(loadBytes / 4, 1);
  } else if (runsAlongK(side)) {
    int widest = std::min(s.getVector(), target.vectorBytes / elementBytes);
    if (!s.getPeel())
      loadBytes *=
          getAlignedWidth(fusion, *side.lead, product.steps.back(), widest);
    else if (isLarge)
      loadBytes *= widest;
    pieceBytes = loadBytes * depth.countLanes();
    lines = atMost(fusion.space.getSize(side.axis).max(), across.countLanes());
  }
  auto bytes = static_cast<int>((isLarge ? rowBytes : columnBytes) * tiles *
                                across.countEach() * s.getVector() *
                                s.getUnroll() / fold);
  int count = bytes / loadBytes;
  return {count, count * lines, std::max(bytes / 4, count), pieceBytes};
}

int SkinnyGenerator::countRegisters(Schedule s) const {
  const SkinnyProduct &product = getProduct();
  // About what ptxas needs.
  int addresses = 14 * s.getFold() + 4 * s.getRows() + 6 * s.getColumns() - 4;
  int sums = contractions * s.getFold() * s.getRows() * s.getColumns() *
             product.instruction.sum.size() *
             getBytes(product.instruction.sum.type) / 4;
  if (product.rows.isDecoded)
    addresses += 4 * (s.getRows() * contractions - s.getColumns() + 1);
  Loads large = getLoads(s, product.rows);
  // The last chunks of a `?` may end at any step, so each load is clamped and
  // has an address of its own.
  if (product.chunks && !product.length.isConstant())
    addresses += 2 * large.count;
  bool isAhead =
      product.rows.isLoadedAhead && !s.getPeel() &&
      top.length > SkinnyBlock(fusion, product, s).steps * s.getSplits();
  return static_cast<int>(
      llvm::alignTo(addresses + sums + large.registers * (isAhead ? 2 : 1) +
                        getLoads(s, product.columns).registers,
                    8));
}

int SkinnyGenerator::countResident(Schedule s, const SkinnyBlock &block) const {
  return std::min({target.threadsPerUnit / s.getThreads(),
                   registersPerUnit / (countRegisters(s) * s.getThreads()),
                   target.sharedBytes / block.sharedBytes});
}

double SkinnyGenerator::countTiles(const SkinnyBlock &block,
                                   const Shape &shape) const {
  return shape.batch * block.spacing *
         std::ceil(shape.rows / block.rows / block.spacing) *
         std::ceil(shape.columns / block.columns);
}

double SkinnyGenerator::timeMemory(const Shape &shape) const {
  double read =
      shape.length * (shape.batch * shape.rows * rowBytes +
                      shape.columnBatch * shape.columns * columnBytes);
  double written = shape.batch * shape.rows * shape.columns *
                   fusion.stores.front().access.getElementBytes();
  return (read + written) / target.speed.gigabytesPerSecond;
}

/// It depends on the pieces in which the large operand is read.
void SkinnyGenerator::countMemory(Resources &resources, Schedule s,
                                  const SkinnyBlock &block, const Loads &large,
                                  const Shape &shape) const {
  const SkinnyProduct &product = getProduct();
  double rated = timeMemory(shape);
  resources.addFirstTrip(rated);
  if (product.rows.isDecoded) {
    double halvings = std::log2(1.0 * target.cacheLineBytes / large.pieceBytes);
    resources.add(Limit::Memory, &Prices::decodedMemory, rated);
    resources.add(Limit::Memory, &Prices::decodedHalving,
                  rated * std::max(halvings, 0.0));
    return;
  }
  if (s.getStream()) {
    int halvings = std::max(target.cacheLineBytes / large.pieceBytes, 1);
    resources.add(Limit::Memory, &Prices::skinnyStreaming, rated);
    resources.add(Limit::Memory, &Prices::skinnyHalving,
                  rated * std::log2(halvings));
    return;
  }
  resources.add(Limit::Memory, &Prices::skinnyMemory, rated);
  if (const Access *lead = product.rows.lead;
      lead && shape.rows > block.rows &&
      isContiguous(fusion, *lead, product.rows.axis) &&
      getAlignedWidth(fusion, *lead, product.rows.axis, 4) < 4)
    resources.add(Limit::Memory, &Prices::skinnyStraddle,
                  rated / (block.rows * rowBytes));
}

/// After it, each subgroup applies the totals to all that it has of the
/// columns.
void SkinnyGenerator::countPrelude(Resources &resources, Schedule s, Pick pick,
                                   double blocks, double waves,
                                   double rounds) const {
  double steps = rounds * s.getUnroll();
  auto countPoints = [&](const Node &) {
    return s.getStage() ? top.length * top.columns / s.getThreads()
                        : steps * s.getVector() * s.getColumns();
  };
  double instructions =
      PreludeWalk(fusion, target, s.getThreads())
          .count(resources, pick, {blocks, waves, rounds, countPoints});
  double subgroups = blocks * s.getThreads() / target.subgroupSize;
  resources.add(Limit::Issue, &Prices::plain, subgroups * instructions,
                &Prices::streamIssue);
  // A scale for each step is one more load.
  const SkinnySide &side = getProduct().columns;
  for (NodeId id : fusion.getLoads(side.nodes))
    if (!fusion.nodes[id].axes[side.axis] && !s.getStage())
      resources.add(Limit::Local, &Prices::skinnyLoad, subgroups * steps);
}

Resources SkinnyGenerator::count(Schedule s, Pick pick) const {
  const SkinnyProduct &product = getProduct();
  if (product.chunks)
    return countOrdered(s, pick);
  Shape shape = getShape(pick);
  SkinnyBlock block(fusion, product, s);
  Loads large = getLoads(s, product.rows), small = getLoads(s, product.columns);
  double chunks = std::ceil(shape.length / block.steps);
  double tiles = countTiles(block, shape);
  int splits = Splits::of(s).allow(std::llround(tiles));
  double rounds = std::ceil(chunks / splits);
  double steps = std::min(rounds * block.steps, shape.length);
  // These are the busiest unit's.
  double blocks =
      std::ceil(tiles * std::ceil(chunks / rounds) / target.computeUnits);
  double waves = std::ceil(blocks / std::max(countResident(s, block), 1));

  double smallBytes = steps * block.realColumns * columnBytes;
  bool isCached = s.getStream() && shape.columnBatch == 1 &&
                  s.getSplits() == 1 && smallBytes <= cachedBytes &&
                  !s.getStage();
  double flops = 2 * blocks * rounds * block.steps * block.rows * s.getFold() *
                 block.columns * contractions;
  double subgroups = blocks * s.getThreads() / target.subgroupSize;
  int ends = s.getPeel() ? 2 * s.getRows() + s.getColumns() : 0;
  int outputs = block.rows * block.realColumns;

  Resources r(sharpness);
  r.addLaunch(&Prices::skinnyStart);
  countMemory(r, s, block, large, shape);
  bool decodes = product.rows.isDecoded;
  r.add(Limit::Path, decodes ? &Prices::decodedByte : &Prices::skinnyByte,
        blocks * steps * block.realRows * rowBytes +
            smallBytes * (isCached ? 1 : blocks));
  r.add(Limit::Local, decodes ? &Prices::decodedLoad : &Prices::skinnyLoad,
        subgroups * rounds * (large.count + small.count));
  r.add(Limit::Local, &Prices::skinnyEndLoads, subgroups * ends);
  r.add(Limit::Local, &Prices::skinnyOutput, blocks * outputs);
  if (product.instruction.isDouble())
    r.add(Limit::Multiply, &Prices::doubleMatrix,
          flops * target.computeUnits / target.speed.doubleMatrixGigaflops);
  else
    r.add(Limit::Multiply,
          decodes ? &Prices::decodedMatrix : &Prices::skinnyMatrix,
          flops * target.computeUnits / target.speed.matrixGigaflops);
  r.add(Limit::Dispatch, &Prices::skinnyDispatch, blocks * target.computeUnits);

  if (decodes) {
    countDecoding(r, s, large, small, blocks, waves, rounds);
    r.add(Limit::Serial, &Prices::decodedSharedByte, blocks * block.sumBytes);
    r.add(Limit::Serial, &Prices::decodedStagedByte,
          s.getStage() ? blocks * shape.length * shape.columns * columnBytes
                       : 0);
  } else {
    r.add(Limit::Trips, &Prices::skinnyRound, waves * rounds);
    r.add(Limit::Serial, &Prices::skinnyLine,
          rounds * (large.lines + small.lines));
    r.add(Limit::Serial, &Prices::skinnyWord, large.registers);
    r.add(Limit::Serial, &Prices::skinnyLateRound, waves > 1 ? rounds : 0);
    r.add(Limit::Serial, &Prices::skinnySharedByte, waves * block.sumBytes);
  }
  r.add(Limit::Serial, &Prices::skinnyEndDelay, ends);
  r.add(Limit::Serial, &Prices::skinnyOutputDelay,
        1.0 * outputs / s.getThreads());
  if (fusion.prelude)
    countPrelude(r, s, pick, blocks, waves, rounds);
  countSplits(r, fusion, target, splits, pick, &Prices::skinnySplitStart);
  return r;
}
