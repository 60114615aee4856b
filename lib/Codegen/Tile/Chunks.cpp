//===- Chunks.cpp - The one order of a batch-invariant product ------------===//

#include "Tile/Chunks.h"

#include "Cost/Model.h"
#include "Emit/KernelBuilder.h"

using namespace mlir;
using namespace tenon;
using model::ceilDiv;

constexpr int64_t longestChainOfFmas = 8;
/// A sum has up to `fewChunks`, which fill the chip beside a weight's rows. It
/// has more only if each would be longer than `longGranules`.
constexpr int64_t fewChunks = 8, mostChunks = 256, longGranules = 16;

bool tenon::hasOrderedProduct(const Fusion &fusion) {
  return llvm::any_of(fusion.getReductions(), [](const Reduction *reduction) {
    return reduction->isOrdered && reduction->isContraction();
  });
}

bool Chunks::apply(const Fusion &fusion) {
  return hasOrderedProduct(fusion) &&
         fusion.getReducedSize().max() > longestChainOfFmas;
}

int64_t Chunks::getLength(int64_t length) {
  return granule *
         std::max(std::clamp<int64_t>(ceilDiv(length, granule * fewChunks), 1,
                                      longGranules),
                  ceilDiv(length, granule * mostChunks));
}

AffineExpr Chunks::getLength(KernelBuilder &k) const {
  if (int64_t length = getLength(steps.max()); length == getLength(steps.min()))
    return k.host(length);
  auto countGranules = [&](int64_t chunks) {
    return k.host(steps).ceilDiv(granule * chunks);
  };
  // An affine expression has no minimum, but rounding up gives a 0 or a 1.
  auto getExcess = [&](int64_t chunks) {
    int64_t most = ceilDiv(steps.max(), granule * chunks);
    AffineExpr count = countGranules(chunks);
    return most <= longGranules
               ? k.host(0)
               : (count - longGranules) *
                     count.floorDiv(longGranules).ceilDiv(most);
  };
  return (countGranules(fewChunks) - getExcess(fewChunks) +
          getExcess(mostChunks)) *
         granule;
}

int Chunks::countMost() const {
  if (isScaled)
    return 1;
  int64_t longest = steps.max();
  if (!steps.isConstant())
    longest = static_cast<int64_t>(
        llvm::PowerOf2Ceil(std::min<int64_t>(longest, INT32_MAX)));
  return static_cast<int>(
      std::max<int64_t>(ceilDiv(longest, getLength(longest)), 1));
}
