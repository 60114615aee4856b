//===- IndexWidth.cpp - How many bits a kernel counts in ------------------===//

#include "Generators/IndexWidth.h"

using namespace tenon;

bool tenon::fitsIn32Bits(const Fusion &fusion, uint64_t largestIndex) {
  const IndexSpace &space = fusion.space;
  auto fits = [](uint64_t bound) { return bound <= 1 << 30; };
  return fits(largestIndex) && fits(fusion.getReducedSize().max()) &&
         llvm::all_of(fusion.getAccesses(),
                      [&](const Access *access) {
                        return fits(space.getBound(access->offset));
                      }) &&
         llvm::all_of(space.getDigits(),
                      [&](const Digit &digit) {
                        return fits(space.getBound(digit.dividend)) &&
                               fits(digit.divisor.max());
                      }) &&
         llvm::all_of(fusion.nodes, [&](const Node &node) {
           auto size = node.value.getDefiningOp<SizeOp>();
           return fits(space.getBound(node.access.offset)) &&
                  fits(node.limit.max()) &&
                  (!size || fits(size.getValue().getValue().max()));
         });
}
