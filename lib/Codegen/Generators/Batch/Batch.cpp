//===- Batch.cpp - Choosing and checking #tenon.batch ---------------------===//

#include "Generators/Batch/Batch.h"

#include "Generators/Batch/Count.h"
#include "Generators/Neighbours.h"
#include "Generators/Stream/StreamGenerator.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::batch;
using model::ceilDiv;

BatchGenerator::BatchGenerator(const Fusion &fusion, const Target &target)
    : GeneratorOf(fusion, target) {
  Verifier check(fusion, target);
  if (SmallProduct::match(check, /*isFma=*/true))
    byFma.emplace(fusion, target, /*isFma=*/true);
  if (SmallProduct::match(check, /*isFma=*/false))
    byMatrix.emplace(fusion, target, /*isFma=*/false);
}

/// Threads of an FMA have no lanes to keep apart, only vectors to fill.
static bool isUseful(const SmallProduct &product, Side side, int spacing) {
  return !product.isFma() || spacing == 1 ||
         (4 % spacing == 0 && product.sizes[side] % spacing == 0 &&
          llvm::any_of(product.operands, [&](const Matrices &operand) {
            return operand.strides[side] == 1;
          }));
}

/// The parts of a side that waste the least for their number of teams, each
/// with the spacings that it allows.
static SmallVector<std::pair<int, int>> listParts(const SmallProduct &product,
                                                  Side side) {
  constexpr int maxSlots = 9;
  int lanes = product.lanes[side];
  int64_t slots = ceilDiv(product.sizes[side], lanes);
  SmallVector<std::pair<int, int>> parts;
  for (int each : llvm::seq_inclusive(1, maxSlots))
    for (int spacing : llvm::seq_inclusive(1, each))
      if (each % spacing == 0 && isUseful(product, side, spacing) &&
          (each - spacing) * ceilDiv(slots, each) < slots)
        parts.emplace_back(each * lanes, spacing);
  return parts;
}

/// Tries the sizes of blocks for the parts and spacings of `division`.
static void listBlocks(Search &search, Division division) {
  constexpr int maxRegisters = 160;
  const SmallProduct &product = *division.product;
  int perMatrix = division.countTeams() * product.instruction.countLanes();
  if (countRegisters(division) > maxRegisters ||
      perMatrix > product.target.maxBlockThreads / 2)
    return;
  Work work = countWork(division);
  const Prices &prices = getPrices(product.target);
  for (int threads : {32, 64, 128, 256})
    for (int turns : {1, 2, 4, 8}) {
      division.matrices = std::max(threads / perMatrix, 1);
      division.turns = turns;
      division.occupancy = countResidentBlocks(division);
      if (countRegisters(division) > maxRegisters || division.occupancy == 0)
        break;
      // The search would count the banks' conflicts again for each.
      Resources resources = countResources(division, work, model::getLesser);
      if (time(resources, prices) <
          search.getBound() * (search.isThorough() ? 1.5 : 1))
        search.offer(division.getSchedule());
    }
}

static void listDivisions(Search &search, const SmallProduct &product) {
  // A trip has four of each lane's steps, or as many more as its spacing needs.
  int slots = product.units[K] / product.lanes[K];
  for (auto [rows, spacingM] : listParts(product, M))
    for (auto [columns, spacingN] : listParts(product, N))
      for (int spacingK : {1, 2, 3, 4, 8, 16})
        if (isUseful(product, K, spacingK))
          listBlocks(search,
                     {.product = &product,
                      .part = {rows, columns},
                      .spacing = {spacingM, spacingN, spacingK},
                      .unroll = std::lcm(spacingK, std::max(slots, 4)) / slots,
                      .vector = product.operands.back().width});
}

/// In tiny matrices Map seldom finds a vector. But it has no barriers, which
/// matters more until the chip is full.
static bool isIdealForMap(const Fusion &fusion, const Target &target) {
  Stream stores = Stream::ofStores(fusion);
  int width = getAlignedWidth(fusion, *stores.lead, stores.parallel.back(), 4);
  return StreamRules(fusion, target).prefersMap() &&
         (model::getTypical(fusion.countOutputs()) <
              target.computeUnits * model::busyThreadsPerUnit ||
          (fusion.getReducedSize().max() <= model::shortReduction &&
           width == 4));
}

void BatchGenerator::listCandidates(Search &search) const {
  // Tiles share a few products among more units, and load rows with gaps
  // between them as vectors.
  constexpr int64_t minProductsPerUnit = 4;
  if (!byFma || byFma->count.max() < minProductsPerUnit * target.computeUnits ||
      !llvm::all_of(byFma->operands, std::mem_fn(&Matrices::lead)) ||
      (!search.isThorough() && isIdealForMap(fusion, target)))
    return;
  if (byMatrix)
    listDivisions(search, *byMatrix);
  listDivisions(search, *byFma);
}

bool BatchGenerator::verify(Verifier &check, Schedule s) const {
  return SmallProduct::match(check, s.getFma()) && divide(s).verify(check);
}

Resources BatchGenerator::count(Schedule s, Pick pick) const {
  Division division = divide(s);
  return countResources(division, countWork(division), pick);
}

uint64_t BatchGenerator::getLargestIndex(Schedule s) const {
  // A run counts the elements of a factor, which it may only compute.
  const SmallProduct &product = *divide(s).product;
  auto [m, n, k] = product.sizes;
  return (product.count * std::max({m * n, m * k, k * n})).max();
}

Neighbours BatchGenerator::listNeighbours(Schedule s) const {
  return varyEach(s, s.getMatrices(), s.getTurns(), s.getRows(), s.getColumns(),
                  s.getFma(), s.getUnroll(), s.getSpacingM(), s.getSpacingN(),
                  s.getSpacingK(), s.getVector(), s.getOccupancy());
}
