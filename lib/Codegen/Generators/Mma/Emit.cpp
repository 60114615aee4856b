//===- Emit.cpp - Matrix products by matrix instructions ------------------===//
//
// Slabs hold the factors in the instruction's type, and in the order of memory.
// All that is known of the instruction is its table of layouts.
//
//===----------------------------------------------------------------------===//

#include "Generators/Mma/Mma.h"
#include "Generators/Tiled/Tiles.h"

using namespace mlir;
using namespace tenon;

/// One load takes up to four matrices of eight lines.
constexpr int maxMatrices = 4, linesPerMatrix = 8;

namespace {
class Mma : public TileInstruction {
public:
  Mma(KernelBuilder &k, const MatrixInstruction &instruction)
      : k(k), multiplier(k, instruction),
        bytes(getBytes(instruction.lhs.type)) {}

  FragmentLayout getReads(const SlabFeed &factor,
                          const FragmentLayout &layout) override;
  Values read(const SlabFeed &factor, SharedMatrix &slab,
              const FragmentLayout &reads, Place first, int step,
              Int stage) override;

  Value getZero() override { return multiplier.getZero(); }

  Value multiply(ValueRange lhs, ValueRange rhs, Value sum) override {
    return multiplier.multiply(lhs, rhs, sum);
  }

  Values unpack(Value sum) override { return multiplier.unpack(sum); }

private:
  int countPerLine() const { return 16 / bytes; }

  KernelBuilder &k;
  Multiplier multiplier;
  int bytes;
};
} // namespace

/// Each word of `layout` comes from a matrix of its own. A lane points at a
/// line of one of the first four, and further loads take the rest.
FragmentLayout Mma::getReads(const SlabFeed &factor,
                             const FragmentLayout &layout) {
  if (!factor.usesMatrixLoads)
    return layout;
  Cell along = {0, 1}, across = {1, 0};
  if (!factor.hasRowsAsLines())
    std::swap(along, across);
  ArrayRef<Cell> words =
      ArrayRef(layout.elementBits).drop_front(llvm::Log2_32(4 / bytes));
  ArrayRef<Cell> together = words.take_front(llvm::Log2_32(maxMatrices));

  FragmentLayout reads;
  appendBits(reads.laneBits, linesPerMatrix, across);
  llvm::append_range(reads.laneBits, together);
  reads.laneBits.resize(llvm::Log2_32(maxMatrices * linesPerMatrix));
  llvm::append_range(reads.laneBits,
                     llvm::drop_begin(layout.laneBits, reads.laneBits.size()));
  appendBits(reads.elementBits, countPerLine(), along);
  llvm::append_range(reads.elementBits, words.drop_front(together.size()));
  return reads;
}

Values Mma::read(const SlabFeed &factor, SharedMatrix &slab,
                 const FragmentLayout &reads, Place first, int step,
                 Int stage) {
  if (!factor.usesMatrixLoads) {
    Values words = multiplier.pack(slab.load(reads, first, {0, step}, stage));
    // LLVM would move a bare load to the iteration that uses it, where no
    // multiplication hides it.
    if (bytes == 8)
      for (Value &word : words)
        word = LLVM::FreezeOp::create(k, word);
    return words;
  }

  // Lanes beyond the last matrix repeat the first ones.
  int matrices = maxMatrices;
  while (reads.locate(matrices * linesPerMatrix / 2, 0) == Cell())
    matrices /= 2;
  Values words;
  for (int element = 0; element < reads.size(); element += countPerLine()) {
    Cell line = reads.locate(0, element);
    Value address =
        slab.getAddress(first, {line.row, line.column + step}, stage);
    words.append(loadMatrices(k, address, matrices, !factor.hasRowsAsLines()));
  }
  return words;
}

void MmaGenerator::emit(Launches &launches, Schedule s) const {
  const TiledProduct &product = getProduct(s);
  emitSplitProduct(launches, Splits::of(s), s.getK(),
                   [&](Evaluator &values, ProductSink &sink) {
                     Mma mma(values.getBuilder(), product.instruction);
                     emitTiles(values, sink, product, Tiling::of(s), mma);
                   });
}
