//===- BulkEpilogues.cpp - Results that the copy engine stores ------------===//

#include "Cost/Model.h"
#include "Generators/Warpgroup/Epilogue.h"
#include "Tile/SharedMatrix.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

namespace {

class BulkEpilogue : public Epilogue {
public:
  void prepare() override { result.prefetchMap(); }
  void drain() override { waitForStores(k, 0); }

protected:
  /// Each copy takes so many `lines`.
  BulkEpilogue(const Setting &setting, int lines)
      : Epilogue(setting), result(BulkTensor::of(values, product.result.value(),
                                                 {k.host(lines)})) {}

  /// The results of a chunk's first `count` columns, as they are stored.
  Values compute(const Chunk &chunk, ValueRange sums, int count, int width) {
    return llvm::map_to_vector(
        computeResults(chunk, sums, llvm::to_vector(llvm::seq(count / 2)),
                       width),
        [&](Value each) { return k.toStorage(each); });
  }

  BulkTensor result;
};

/// A box has a line of each of the warp's rows. If the tile ends inside one,
/// the last box starts earlier, and repeats some results.
class UprightEpilogue final : public BulkEpilogue {
public:
  explicit UprightEpilogue(const Setting &setting)
      : BulkEpilogue(setting, warpRows), boxes(getBoxes(warp)) {
    int boxColumns = lineBytes / product.resultBytes;
    columns = isUnrolled ? boxColumns : std::min(columns, boxColumns);
    perBox = boxColumns / columns;
  }

private:
  /// The first box may be the one that was used last.
  void begin(int chunks) override {
    if (chunks / perBox % stagingBoxes != 0)
      waitForStores(k, 0);
  }

  void store(const Chunk &chunk, ValueRange sums) override {
    int64_t first = (chunk.left - chunk.tile.left).getConstant().value_or(0);
    int fresh = model::atMost(tileColumns - first, columns);
    results.append(compute(chunk, sums, fresh, /*width=*/2));

    Int box = chunk.nth / perBox % stagingBoxes * boxBytes;
    Int inBox = chunk.nth % perBox * columns;
    k.when(k.equal(inBox, 0), [&] { waitForStores(k, stagingBoxes - 1); });
    auto [row, column] = locateSum(0);
    SharedMatrix::ofLines(k, boxes, results.back().getType())
        .store(ValueRange(results).take_back(columns / 2), getLayout(),
               {row, column + inBox}, {}, box);
    k.when(k.equal(inBox, int64_t{perBox - 1} * columns), [&] {
      publishLines(k);
      result.store(chunk.left + (fresh - perBox * columns), chunk.top,
                   chunk.tile.matrix, k.advance(boxes, k.getI8Type(), box));
    });
  }

  Value boxes;
  int perBox;     ///< The chunks in a box.
  Values results; ///< So far.
};

/// A line has one column of all the warpgroup's rows, so its warps fill a box
/// together. Each then stores an atom of it.
class TransposedEpilogue final : public BulkEpilogue {
public:
  explicit TransposedEpilogue(const Setting &setting)
      : BulkEpilogue(setting, atomLines), group(warp / warpsPerGroup),
        member(warp % warpsPerGroup), boxes(getBoxes(group * warpsPerGroup)),
        filled(k, setting.tiling.consumers * setting.tiling.teams,
               warpsPerGroup) {}

  void prepare() override {
    BulkEpilogue::prepare();
    filled.initialize();
  }

private:
  static constexpr int groupBoxBytes = warpsPerGroup * atomBytes;
  static constexpr int groupBoxes =
      warpsPerGroup * stagingBoxes * boxBytes / groupBoxBytes;

  void store(const Chunk &chunk, ValueRange sums) override {
    Values results = compute(chunk, sums, columns, /*width=*/1);
    FragmentLayout layout = transform(
        getLayout(), [](Cell cell) { return Cell{cell.column, cell.row}; });
    auto [line, column] = locateElement(k, layout);
    Int box = chunk.serial % groupBoxes * groupBoxBytes;
    SharedMatrix::ofLines(k, boxes, results.front().getType())
        .store(results, layout, {line, column + member * warpRows}, {}, box);
    publishLines(k);

    // Once all have arrived, this box is full and the next one is free.
    waitForStores(k, groupBoxes - 2);
    inOneLane(k, [&] { filled.arrive(group); });
    filled.wait(group, chunk.serial);
    // A warp that has no atom repeats the last, so that each counts one store.
    Int end =
        k.min(chunk.tile.left + tileColumns - chunk.left, k.constant(columns));
    Int own = k.min(member * atomLines, end - atomLines);
    result.store(chunk.top - member * warpRows, chunk.left + own,
                 chunk.tile.matrix,
                 k.advance(boxes, k.getI8Type(), box + own * lineBytes));
  }

  Int group, member;
  Value boxes;
  Barriers filled;
};

} // namespace

std::unique_ptr<Epilogue>
hopper::makeBulkEpilogue(const Epilogue::Setting &setting) {
  if (setting.tiling.getExit() == Exit::Transposed)
    return std::make_unique<TransposedEpilogue>(setting);
  return std::make_unique<UprightEpilogue>(setting);
}
