//===- SkinnyVerify.cpp - What makes a skinny schedule legal --------------===//

#include "Schedule/Geometry.h"
#include "Schedule/Matrix/Product.h"
#include "Schedule/Matrix/SkinnyProduct.h"

using namespace mlir;
using namespace tenon;

bool tenon::verifySkinny(Verifier &check, const SkinnyProduct &product,
                         SkinnyScheduleAttr s) {
  // These bound what a thread unrolls, which keeps compile times sane.
  constexpr int maxTiles = 8, maxUnroll = 16, maxFold = 4;
  const Target &target = check.target;
  // The search comes here often, and only peeling needs the stream.
  Stream stream = s.getPeel() ? Stream::ofReduction(check.fusion) : Stream();
  int each = Deal(product.instruction->lhs, &Cell::column, 1).countEach();
  if (!(check.isBlockSize(s.getThreads()) &&
        check.isPowerOfTwo("slices", s.getSlices(),
                           s.getThreads() / target.subgroupSize) &&
        check.isInRange("rows", s.getRows(), maxTiles) &&
        check.isInRange("columns", s.getColumns(), maxTiles) &&
        check.require(!s.getPeel() || stream.lead == product.rows.lead,
                      "peel needs evenly spaced, contiguous rows") &&
        check.isVector(s.getVector(), stream, product.reduced.back(),
                       s.getPeel()) &&
        check.isInRange("unroll", s.getUnroll(), maxUnroll) &&
        check.isPowerOfTwo("fold", s.getFold(), maxFold) &&
        check.require(s.getUnroll() % s.getFold() == 0,
                      "fold must divide unroll") &&
        check.require(s.getVector() * s.getUnroll() / s.getFold() % each == 0,
                      "vector * unroll / fold must be a multiple of " +
                          Twine(each) + ", the steps that a lane has of " +
                          product.instruction->name) &&
        check.isInRange("splits", s.getSplits(), maxSplits) &&
        check.isInRange("occupancy", s.getOccupancy(),
                        target.threadsPerUnit / s.getThreads())))
    return false;
  SkinnyBlock block(check.fusion, product, s);
  return check.fitsSharedMemory("threads, rows and columns", block.sharedBytes);
}

bool tenon::verifyProduct(Verifier &check, SkinnyScheduleAttr schedule) {
  if (!check.hasReduction("skinny"))
    return false;
  if (auto product = SkinnyProduct::match(check.fusion, check.target))
    return verifySkinny(check, *product, schedule);
  return check.require(false, "skinny needs products over the same rows and "
                              "columns, which a matrix instruction of " +
                                  check.target.arch + " can run");
}
