//===- Pieces.cpp - Parts of a kernel that need not meet ------------------===//

#include "Generators/Skinny/Pieces.h"

#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace tenon;

/// Some of the kernel's products.
using Products = llvm::SmallBitVector;

static Products findProducts(const Fusion &fusion, const Store &store) {
  SmallVector<NodeId> roots(store.operands.begin(), store.operands.end());
  roots.push_back(store.value);
  SmallVector<NodeId> needed = fusion.getNeeded(roots);
  Products found;
  for (const Reduction *reduction : fusion.getReductions())
    found.push_back(llvm::binary_search(needed, reduction->total));
  return found;
}

/// Joins the sets that overlap, and then small ones up to the largest's size.
static SmallVector<Products> group(ArrayRef<Products> sets) {
  SmallVector<Products> joined, packed;
  for (Products set : sets) {
    llvm::erase_if(joined, [&](const Products &other) {
      return set.anyCommon(other) && (set |= other).any();
    });
    if (set.any())
      joined.push_back(set);
  }
  llvm::sort(joined, [](const Products &a, const Products &b) {
    return std::pair(b.count(), a.find_first()) <
           std::pair(a.count(), b.find_first());
  });
  for (const Products &set : joined)
    if (packed.empty() ||
        packed.back().count() + set.count() > packed[0].count())
      packed.push_back(set);
    else
      packed.back() |= set;
  return packed;
}

std::vector<Fusion> tenon::cutIntoPieces(const Fusion &fusion) {
  if (fusion.parts == 1)
    return {};
  auto needs = llvm::map_to_vector(fusion.stores, [&](const Store &store) {
    return findProducts(fusion, store);
  });
  SmallVector<Products> groups = group(needs);
  if (groups.size() < 2)
    return {};

  std::vector<Fusion> pieces(groups.size(), fusion);
  for (auto [nth, piece, products] : llvm::enumerate(pieces, groups)) {
    piece.stages.back().reductions.clear();
    for (unsigned index : products.set_bits())
      piece.stages.back().reductions.push_back(
          fusion.stages.back().reductions[index]);
    piece.stores.clear();
    for (auto [store, needed] : llvm::zip_equal(fusion.stores, needs))
      if (needed.none() ? nth == 0 : needed.anyCommon(products))
        piece.stores.push_back(store);
  }
  return pieces;
}
