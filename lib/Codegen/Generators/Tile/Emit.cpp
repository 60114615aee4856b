//===- Emit.cpp - Matrix products by FMA ----------------------------------===//
//
// Slabs hold the factors at accumulator width, a step to each line. In each
// round a thread reads a few vectors of each, and adds their outer product.
//
//===----------------------------------------------------------------------===//

#include "Emit/Reducer.h"
#include "Generators/Tile/Tile.h"
#include "Generators/Tiled/Tiles.h"

using namespace mlir;
using namespace tenon;

namespace {
class Fma : public TileInstruction {
public:
  explicit Fma(Evaluator &values) : reducer(values) {}

  FragmentLayout getReads(const SlabFeed &,
                          const FragmentLayout &layout) override {
    return layout;
  }

  Values read(const SlabFeed &, SharedMatrix &slab, const FragmentLayout &reads,
              Place first, int step, Int stage) override {
    return slab.load(reads, first, {0, step}, stage);
  }

  Value getZero() override { return reducer.getIdentity().front(); }

  Value multiply(ValueRange lhs, ValueRange rhs, Value sum) override {
    return reducer.multiplyAdd(lhs.front(), rhs.front(), sum);
  }

  /// Adding zero copies the sum. A vector store of the sums themselves would
  /// pin each to the register bank of its factor, where the two conflict.
  Values unpack(Value sum) override {
    return reducer.combine({sum}, reducer.getIdentity());
  }

private:
  Reducer reducer;
};
} // namespace

void TileGenerator::emit(Launches &launches, Schedule s) const {
  emitSplitProduct(launches, Splits::of(s), s.getK(),
                   [&](Evaluator &values, ProductSink &sink) {
                     Fma fma(values);
                     emitTiles(values, sink, product.value(), Tiling::of(s),
                               fma);
                   });
}
