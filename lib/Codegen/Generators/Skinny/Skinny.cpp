//===- Skinny.cpp - What makes a skinny schedule legal --------------------===//

#include "Generators/Skinny/Skinny.h"

#include "Emit/Prelude.h"
#include "Generators/Neighbours.h"
#include "Generators/Skinny/Pieces.h"
#include "Generators/Skinny/Staging.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

SkinnyGenerator::SkinnyGenerator(const Fusion &fusion, const Target &target)
    : GeneratorOf(fusion, target) {
  std::optional<SkinnyProduct> whole =
      SkinnyProduct::match(fusion, fusion, target);
  if (!whole)
    return;
  pieces = cutIntoPieces(fusion);
  for (const Fusion &piece : pieces)
    products.push_back(SkinnyProduct::match(fusion, piece, target).value());
  if (pieces.empty())
    products.push_back(*whole);

  top = getShape(getLargest);
  bottom = getShape(std::mem_fn(&Size::min));
  contractions = getProduct().countContractions();
  rowBytes = countBytes(getProduct().rows);
  columnBytes = countBytes(getProduct().columns);
  if (getProduct().rows.isDecoded)
    describePackedLoads();
}

bool SkinnyGenerator::verify(Verifier &check, Schedule s) const {
  if (!check.hasReduction("skinny") ||
      !check.require(!products.empty(),
                     "skinny needs products over the same rows and columns, "
                     "which a matrix instruction of " +
                         target.arch + " can run"))
    return false;
  const SkinnyProduct &product = getProduct();
  // These bound what a thread unrolls, which keeps compile times sane.
  constexpr int maxTiles = 8, maxUnroll = 16, maxFold = 4;
  // The search comes here often, and only peeling needs the stream.
  Stream stream = s.getPeel() ? Stream::ofReduction(fusion) : Stream();
  int each = Deal(product.instruction.lhs, &Cell::column).countEach();
  int rowsEach = Deal(product.instruction.lhs, &Cell::row).countEach();
  if (!(check.isBlockSize(s.getThreads()) &&
        check.isPowerOfTwo("slices", s.getSlices(),
                           s.getThreads() / target.subgroupSize) &&
        check.isInRange("rows", s.getRows(), maxTiles) &&
        check.isInRange("columns", s.getColumns(), maxTiles) &&
        check.hasEnoughSums(product.instruction,
                            s.getRows() * s.getColumns()) &&
        check.require(!s.getPeel() || stream.lead == product.rows.lead,
                      "peel needs evenly spaced, contiguous rows") &&
        check.isVector(s.getVector(), stream, product.steps.back(), s.getPeel(),
                       Packing::widest) &&
        check.require(!s.getStage() || (!s.getPeel() &&
                                        llvm::all_of(products, Staging::suits)),
                      "stage needs one factor of 16 bits and a few columns, "
                      "with whole vectors") &&
        check.isInRange("unroll", s.getUnroll(), maxUnroll) &&
        check.isPowerOfTwo("fold", s.getFold(), maxFold) &&
        check.require(s.getUnroll() % s.getFold() == 0,
                      "fold must divide unroll") &&
        check.require(s.getVector() * s.getUnroll() / s.getFold() % each == 0,
                      "vector * unroll / fold must be a multiple of " +
                          Twine(each) + ", the steps that a lane has of " +
                          product.instruction.name) &&
        check.require(!s.getHalf() || (s.getRows() == 1 && s.getFold() == 1 &&
                                       rowsEach == 2),
                      "half needs rows = 1, no fold, and an instruction that "
                      "gives a lane two rows") &&
        check.areSplits(Splits::of(s)) &&
        check.require(!product.chunks || (s.getSlices() == countChunkSlices() &&
                                          s.getSplits() == 1 &&
                                          s.getFold() == 1 && !s.getPeel()),
                      "a batch-invariant product of this length has slices = " +
                          Twine(countChunkSlices()) +
                          ", and no splits, fold or peel") &&
        check.require(s.getSplits() == 1 || canSplit(),
                      "splits need every block to sum for the same results") &&
        check.require(!s.getPeel() || pieces.empty(),
                      "peel needs every block to sum for the same results") &&
        check.isOccupancy(s.getOccupancy(), s.getThreads(),
                          product.instruction)))
    return false;
  SkinnyBlock block(fusion, product, s);
  int preludeBytes = countPreludeBytes(fusion, target, s.getThreads()) *
                     static_cast<int>(products.size());
  return check.fitsSharedMemory("threads, rows and columns",
                                block.sharedBytes + preludeBytes);
}

uint64_t SkinnyGenerator::getLargestIndex(Schedule s) const {
  return countPartials(s.getSplits());
}

Neighbours SkinnyGenerator::listNeighbours(Schedule s) const {
  return varyEach(s, s.getThreads(), s.getSlices(), s.getRows(), s.getColumns(),
                  s.getVector(), s.getUnroll(), s.getFold(), s.getPeel(),
                  s.getStream(), s.getSplits(), s.getOccupancy(), s.getBlocks(),
                  s.getStage(), s.getHalf());
}
