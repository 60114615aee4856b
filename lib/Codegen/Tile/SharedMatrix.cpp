//===- SharedMatrix.cpp - A matrix in shared memory -----------------------===//

#include "Tile/SharedMatrix.h"

#include "Fusion/Fusion.h"

using namespace mlir;
using namespace tenon;

/// The bytes of one bank, and of all of them.
constexpr int bankBytes = 4, allBanks = 128;

SharedMatrix::SharedMatrix(KernelBuilder &k, Value base, Type type,
                           Cell strides, const FragmentLayout &layout,
                           int minPiece)
    : k(k), base(base), type(type), strides(strides),
      piece(k.getTarget().vectorBytes) {
  // Padded lines need no swizzle.
  if (!llvm::isPowerOf2_32(strides.row * strides.column))
    return;
  int width = static_cast<int>(findVectors(layout).front().size());
  int bytes = std::max(width * getByteSize(type), bankBytes);
  int varying = 0;
  for (Cell bit :
       ArrayRef(layout.laneBits).take_front(llvm::Log2_32(allBanks / bytes)))
    varying |= getOffset(bit);

  int far = varying & -allBanks;
  auto countFreeBits = [&] {
    return llvm::popcount<unsigned>((allBanks - piece) & ~varying);
  };
  while (piece > std::max(minPiece, bytes) &&
         countFreeBits() < llvm::popcount<unsigned>(far))
    piece /= 2;
  for (int bit = piece; bit < allBanks && far != 0; bit *= 2)
    if ((varying & bit) == 0) {
      Flip *last = flips.empty() ? nullptr : &flips.back();
      if (last && last->from * last->radix == (far & -far) &&
          last->to * last->radix == bit)
        last->radix *= 2;
      else
        flips.push_back({far & -far, bit, 2});
      far &= far - 1;
    }
}

SharedMatrix SharedMatrix::ofLines(KernelBuilder &k, Value base, Type type) {
  constexpr int pieceBytes = 16;
  int bytes = getByteSize(type);
  FragmentLayout pieces;
  appendBits(pieces.laneBits, allBanks / pieceBytes, {1, 0});
  appendBits(pieces.elementBits, pieceBytes / bytes, {0, 1});
  return {k, base, type, {allBanks, bytes}, pieces, pieceBytes};
}

/// The swizzle is linear, so the thread's part of it is computed once, and most
/// of `shift` ends as an immediate.
Value SharedMatrix::getAddress(Place place, Cell shift, Int stage) {
  Int own = place.row * strides.row + place.column * strides.column;
  int immediate = getOffset(shift), flipped = 0;
  Int ownFlips = k.constant(0);
  for (auto [from, to, radix] : flips) {
    int mask = (radix - 1) * to;
    flipped |= (immediate & mask) ^ (immediate / from % radix * to);
    immediate &= ~mask;
    ownFlips = ownFlips + own / from % radix * to;
  }

  Value &address = swizzled[{own.getExpr(), flipped}];
  if (!k.canUse(address)) {
    Value offset = k.emit(own);
    for (Int bits : {ownFlips, k.constant(flipped)})
      if (bits.getConstant() != 0)
        offset = arith::XOrIOp::create(k, offset, k.emit(bits));
    address = k.advance(base, k.getI8Type(), k.toInt(offset));
  }
  return k.advance(address, k.getI8Type(), stage + immediate);
}

SmallVector<SmallVector<int>>
SharedMatrix::findVectors(const FragmentLayout &layout) const {
  SmallVector<int> offsets = llvm::map_to_vector(
      layout.elementBits, [&](Cell bit) { return getOffset(bit); });
  SmallVector<int> lanes = {0};
  for (int bytes = getByteSize(type); bytes < piece; bytes *= 2) {
    auto *bit = llvm::find(offsets, bytes);
    if (bit == offsets.end())
      break;
    for (size_t lane : llvm::seq(lanes.size()))
      lanes.push_back(lanes[lane] | 1 << (bit - offsets.begin()));
  }

  SmallVector<SmallVector<int>> vectors;
  for (int first : llvm::seq(layout.size()))
    if ((first & lanes.back()) == 0)
      vectors.push_back(
          llvm::map_to_vector(lanes, [&](int lane) { return first | lane; }));
  return vectors;
}

static Cell locate(const FragmentLayout &layout, int element, Cell shift) {
  Cell cell = layout.locate(0, element);
  return {cell.row + shift.row, cell.column + shift.column};
}

Values SharedMatrix::load(const FragmentLayout &layout, Place first, Cell shift,
                          Int stage) {
  Values elements(layout.size());
  for (ArrayRef<int> vector : findVectors(layout)) {
    int width = static_cast<int>(vector.size());
    Value address = getAddress(first, locate(layout, vector[0], shift), stage);
    Values lanes = k.loadLanes(type, width, address, width * getByteSize(type));
    for (auto [element, lane] : llvm::zip_equal(vector, lanes))
      elements[element] = lane;
  }
  return elements;
}

void SharedMatrix::store(ValueRange elements, const FragmentLayout &layout,
                         Place first, Cell shift, Int stage, Value isReal) {
  for (ArrayRef<int> indices : findVectors(layout)) {
    Values lanes = llvm::map_to_vector(
        indices, [&](int element) { return k.toStorage(elements[element]); });
    // A vector is selected as a whole, which leaves narrow elements packed.
    Value value = lanes.size() > 1 ? k.toVector(lanes) : lanes.front();
    if (isReal)
      value = k.select(isReal, value, k.zero(value.getType()));
    Value address = getAddress(first, locate(layout, indices[0], shift), stage);
    LLVM::StoreOp::create(k, value, address, lanes.size() * getByteSize(type));
  }
}
