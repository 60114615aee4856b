//===- Emit.cpp - Products with a narrow side -----------------------------===//
//
// Such a product is bound by reading its large operand, which no two subgroups
// share. So the lanes load their fragments straight from global memory, and the
// loop has no barrier. The small operand comes from the caches the same way.
// Only the sums go through shared memory, where the slices meet.
//
// Decoding takes about as long as loading, so packed rows are loaded a round
// ahead. So are those of an ordered product, whose subgroups are few.
//
// Slices take turns at the steps, unless each has a chunk of an ordered
// product.
//
//===----------------------------------------------------------------------===//

#include "Emit/BlockReduce.h"
#include "Emit/OutputTiling.h"
#include "Emit/PeeledRow.h"
#include "Emit/Prelude.h"
#include "Generators/Skinny/Fragments.h"
#include "Generators/Skinny/Skinny.h"
#include "Tile/Idle.h"
#include "Tile/TileEpilogue.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace tenon;

namespace {

class SkinnyKernel {
public:
  /// So many neighbouring blocks have the `pieces` of one tile.
  SkinnyKernel(Evaluator &values, const SkinnyProduct &product,
               SkinnyScheduleAttr schedule, Value shared, int64_t pieces);

  void emit(ProductSink &sink);

private:
  /// What a lane has of both sides, for steps of one width.
  struct Factors {
    Fragments rows, columns;
  };
  /// The columns have their steps of each fold.
  struct Round {
    SmallVector<Step> rows;
    SmallVector<SmallVector<Step>, 2> columns;
  };

  Factors getFactors(const Vector &vector);
  SmallVector<Step> dealSteps(const Factors &factors, const Fragments &side,
                              int part, int count, Sweep::Chunk chunk);
  std::optional<Round> fetchOnlyRound(Factors &factors,
                                      Accumulator::Locator locate);
  Round fetchRound(Factors &factors, int count, Sweep::Chunk chunk,
                   Accumulator::Locator locate);
  void fetchColumns(Factors &factors, Round &round, int count,
                    Sweep::Chunk chunk, Accumulator::Locator locate);
  Values multiplyRound(Factors &factors, const Round &round,
                       Accumulator::Locator locate, Values sums);
  Values multiplyVectors(Factors &factors, Accumulator::Locator locate);
  /// The rows' steps in the round from `start` on, if it has any.
  SmallVector<Step> dealAhead(const Factors &factors, Int start);
  Values multiplyAhead(Factors &factors, Accumulator::Locator locate,
                       ValueRange fetched);
  Values multiplyAligned(Factors &factors, const Vector &vector);
  Values multiplyPeeled(Factors &factors, const Vector &vector);
  void multiply();
  void shareSums(const Factors &factors, ValueRange sums);
  Partials addSlices(Int line, Int column, int width);

  PartialArray viewShared() {
    return {k, reducer.getTypes(), shared, k.constant(block.countSharedSums())};
  }
  bool hasChunks() const { return product.chunks && schedule.getSlices() > 1; }
  int getRoundSteps() const {
    return block.steps / schedule.getVector() /
           (hasChunks() ? schedule.getSlices() : 1);
  }
  /// Those that the sweep walks.
  Int countSteps() const {
    AffineExpr length =
        hasChunks() ? product.chunks->getLength(k) : k.host(product.length);
    return k.param(length.floorDiv(schedule.getVector()));
  }
  Step placeInChunk(Step step);
  Values getZeros() const {
    return Values(getSumIndex(contractions, 0, 0, 0), multiplier.getZero());
  }
  /// The sums are ordered by contraction, fold, row and column.
  int getSumIndex(int contraction, int part, int row, int column) const {
    return ((contraction * fold + part) * schedule.getRows() + row) *
               schedule.getColumns() +
           column;
  }

  KernelBuilder &k;
  Evaluator &values;
  const SkinnyProduct &product;
  SkinnyScheduleAttr schedule;
  SkinnyBlock block;
  int contractions, fold;
  Reducer reducer;
  Multiplier multiplier;
  Exchange exchange;
  OutputTiling tiling;
  Sweep sweep;
  Value shared;
  std::optional<Staging> staging;
  Int tile;
  Point origin;
  Span rows, columns;
  Int slice, firstRow; ///< Of this subgroup, within the block.
};

} // namespace

SkinnyKernel::SkinnyKernel(Evaluator &values, const SkinnyProduct &product,
                           SkinnyScheduleAttr schedule, Value shared,
                           int64_t pieces)
    : k(values.getBuilder()), values(values), product(product),
      schedule(schedule), block(values.getFusion(), product, schedule),
      contractions(product.countContractions()), fold(schedule.getFold()),
      reducer(values), multiplier(k, product.instruction),
      exchange(product, schedule.getVector()), tiling(values, product.parallel),
      sweep(k,
            hasChunks() ? Chunks::getLength(product.length.max())
                        : product.length,
            schedule.getVector(), getRoundSteps() / schedule.getUnroll(),
            schedule.getUnroll(), Splits::of(schedule)),
      shared(shared) {
  tiling.tile(product.rows.axis, block.realRows, block.spacing);
  tiling.tile(product.columns.axis, block.realColumns);
  AffineExpr tiles = tiling.distribute(1);
  k.setGrid(schedule.getThreads(), tiles * pieces, sweep.split(tiles));
  k.setOccupancy(schedule.getOccupancy());
  if (hasChunks() && !countSteps().getConstant())
    sweep.shortenTo(countSteps());
  tile = k.block() / pieces;
  origin = tiling.locate(tile, k.constant(0));
  rows = {product.rows.axes, origin[product.rows.axis], /*isWhole=*/false,
          block.spacing};
  columns = {product.columns.axes, origin[product.columns.axis]};

  int lanes = k.getTarget().subgroupSize;
  Teams groups =
      Teams::ofNeighbours(schedule.getThreads() / lanes, schedule.getSlices());
  slice = groups.getMember(k.thread() / lanes);
  firstRow = groups.getTeam(k.thread() / lanes) * (block.rows / groups.count);
  if (schedule.getStage())
    staging.emplace(
        values, product, origin, schedule.getThreads(),
        k.advance(shared, k.getI8Type(), k.constant(block.sumBytes)), exchange);
}

SkinnyKernel::Factors SkinnyKernel::getFactors(const Vector &vector) {
  Fragments large(values, product, product.getRows(schedule), origin, rows,
                  firstRow, schedule.getRows(), vector, exchange);
  return {large, Fragments(values, product, product.columns, origin, columns,
                           k.constant(0), schedule.getColumns(), vector,
                           exchange, staging ? &*staging : nullptr)};
}

/// Each slice takes `count` steps for each lane of the columns. They are
/// neighbours, so that a subgroup reads whole lines.
SmallVector<Step> SkinnyKernel::dealSteps(const Factors &factors,
                                          const Fragments &side, int part,
                                          int count, Sweep::Chunk chunk) {
  int64_t lanes = factors.columns.countLanesInDepth();
  SmallVector<Step> steps;
  int own = exchange.countNeighbours();
  Int first = hasChunks() ? k.constant(0) : slice * count;
  for (int nth = part; nth < count; nth += fold) {
    Step step = chunk((first + (nth - nth % own)) * lanes +
                      side.getLaneInDepth() * own + nth % own);
    steps.push_back(hasChunks() ? placeInChunk(step) : step);
  }
  return steps;
}

/// The last chunks may be short, or empty.
Step SkinnyKernel::placeInChunk(Step step) {
  Int index = step.index + slice * countSteps();
  if (product.length ==
      schedule.getSlices() * Chunks::getLength(product.length.max()))
    return {index, step.isReal};
  Int end = k.param(k.host(product.length).floorDiv(schedule.getVector()));
  return {k.min(index, end - 1), k.both(step.isReal, k.less(index, end))};
}

std::optional<SkinnyKernel::Round>
SkinnyKernel::fetchOnlyRound(Factors &factors, Accumulator::Locator locate) {
  std::optional<Round> round;
  if (sweep.hasOneRound())
    sweep.runChunks({}, [&](ValueRange, Sweep::Chunk chunk) {
      round = fetchRound(factors, schedule.getUnroll(), chunk, locate);
      return Values();
    });
  return round;
}

SkinnyKernel::Round SkinnyKernel::fetchRound(Factors &factors, int count,
                                             Sweep::Chunk chunk,
                                             Accumulator::Locator locate) {
  Round round{dealSteps(factors, factors.rows, 0, count, chunk)};
  factors.rows.fetch(round.rows, locate, schedule.getStream());
  fetchColumns(factors, round, count, chunk, locate);
  return round;
}

void SkinnyKernel::fetchColumns(Factors &factors, Round &round, int count,
                                Sweep::Chunk chunk,
                                Accumulator::Locator locate) {
  for (int part : llvm::seq(fold)) {
    round.columns.push_back(
        dealSteps(factors, factors.columns, part, count, chunk));
    factors.columns.fetch(round.columns.back(), locate,
                          schedule.getStream() && !block.sharesColumns);
  }
}

/// Each fold has sums of its own, of which only its rows mean anything.
Values SkinnyKernel::multiplyRound(Factors &factors, const Round &round,
                                   Accumulator::Locator locate, Values sums) {
  // Factors are converted only as they are needed, to keep registers for loads.
  size_t count = factors.rows.countStepsToFill();
  for (size_t first = 0; first < round.rows.size(); first += count)
    for (int contraction : llvm::seq(contractions)) {
      auto arrange = [&](Fragments &side, ArrayRef<Step> steps) {
        return side.arrange(contraction, steps.slice(first, count), locate);
      };
      Fragments::Words lhs = arrange(factors.rows, round.rows);
      for (int part : llvm::seq(fold)) {
        Fragments::Words rhs = arrange(factors.columns, round.columns[part]);
        for (size_t nth : llvm::seq(lhs.front().size()))
          for (int row : llvm::seq(schedule.getRows()))
            for (int column : llvm::seq(schedule.getColumns())) {
              Value &sum = sums[getSumIndex(contraction, part, row, column)];
              sum = multiplier.multiply(lhs[row][nth], rhs[column][nth], sum);
            }
      }
    }
  return sums;
}

Values SkinnyKernel::multiplyVectors(Factors &factors,
                                     Accumulator::Locator locate) {
  return sweep.runChunks(getZeros(), [&](ValueRange sums, Sweep::Chunk chunk) {
    Round round = fetchRound(factors, schedule.getUnroll(), chunk, locate);
    return multiplyRound(factors, round, locate, sums);
  });
}

/// All of the block's rows are misaligned alike. The slices of the first split
/// share the scalars at their ends, which load while the vectors are
/// multiplied.
Values SkinnyKernel::multiplyPeeled(Factors &factors, const Vector &vector) {
  PeeledRow row(values, origin, vector);
  auto atScalar = [&](const Point &output, Int position) {
    return values.locate(output, vector.axis, position);
  };
  auto getScalar = [&](Int index) {
    Int position = row.locateScalar(index);
    Value isReal = k.less(index, row.getNumScalars());
    return Step{position, k.both(isReal, k.equal(k.split(), 0))};
  };
  Factors scalars = getFactors(Vector{vector.axis});
  int members = schedule.getSlices() * scalars.columns.countLanesInDepth();
  auto count = llvm::alignTo(llvm::divideCeil(row.getMaxScalars(), members),
                             scalars.rows.countStepsToFill() * fold);
  emitPrelude(values, schedule.getThreads(), factors.columns.getRuns(), [] {});
  Round ends =
      fetchRound(scalars, static_cast<int>(count), getScalar, atScalar);

  sweep.shortenTo(row.getNumVectors());
  Values sums = multiplyVectors(factors, [&](const Point &output, Int step) {
    return atScalar(output, row.locateVector(step));
  });
  return multiplyRound(scalars, ends, atScalar, sums);
}

/// Every round must have the loads that the loop carries, and a constant start
/// could have others.
SmallVector<Step> SkinnyKernel::dealAhead(const Factors &factors, Int start) {
  start = k.seal(start);
  bool isWhole = countSteps().getDivisor() % getRoundSteps() == 0;
  return dealSteps(
      factors, factors.rows, 0, schedule.getUnroll(), [&](Int offset) {
        Int index = start + offset;
        return Step{isWhole ? index : k.min(index, countSteps() - 1)};
      });
}

Values SkinnyKernel::multiplyAhead(Factors &factors,
                                   Accumulator::Locator locate,
                                   ValueRange fetched) {
  Values all = getZeros();
  size_t count = all.size();
  llvm::append_range(all, fetched);
  all = sweep.runChunks(all, [&](ValueRange carried, Sweep::Chunk chunk) {
    Step first = chunk(k.constant(0));
    Round round{dealAhead(factors, first.index)};
    for (auto [step, own] :
         llvm::zip_equal(round.rows, dealSteps(factors, factors.rows, 0,
                                               schedule.getUnroll(), chunk)))
      step.isReal = own.isReal;
    fetchColumns(factors, round, schedule.getUnroll(), chunk, locate);

    // Only the last round is not whole.
    Values ahead = carried.drop_front(count);
    Int next = first.index + k.param(sweep.getNumSplits()) * getRoundSteps();
    if (!first.isReal)
      ahead = k.when(k.less(next, countSteps()), ahead, [&] {
        return factors.rows.fetch(dealAhead(factors, next), locate,
                                  schedule.getStream());
      });
    factors.rows.resume(round.rows, locate, carried.drop_front(count));
    Values sums =
        multiplyRound(factors, round, locate, carried.take_front(count));
    sums.append(ahead);
    return sums;
  });
  all.truncate(count);
  return all;
}

/// The first loads travel while the columns are prepared, unless a loop has
/// them.
Values SkinnyKernel::multiplyAligned(Factors &factors, const Vector &vector) {
  auto atVector = [&](const Point &output, Int step) {
    return values.locate(output, product.steps, step, vector.width);
  };
  std::optional<Round> only;
  Values ahead;
  auto start = [&] {
    only = fetchOnlyRound(factors, atVector);
    if (!only && product.rows.isLoadedAhead)
      ahead =
          factors.rows.fetch(dealAhead(factors, k.split() * getRoundSteps()),
                             atVector, schedule.getStream());
    if (staging)
      staging->prefetch();
  };
  if (values.getFusion().prelude)
    emitPrelude(values, schedule.getThreads(), factors.columns.getRuns(),
                start);
  else
    start();
  if (staging)
    staging->fill();
  if (only)
    return multiplyRound(factors, *only, atVector, getZeros());
  return ahead.empty() ? multiplyVectors(factors, atVector)
                       : multiplyAhead(factors, atVector, ahead);
}

/// Leaves each slice's sums in shared memory.
void SkinnyKernel::multiply() {
  Vector vector{product.steps.back(), schedule.getVector(),
                schedule.getPeel() ? product.rows.lead : nullptr};
  Factors factors = getFactors(vector);
  shareSums(factors, vector.peeledFor ? multiplyPeeled(factors, vector)
                                      : multiplyAligned(factors, vector));
  k.barrier();
}

void SkinnyKernel::shareSums(const Factors &factors, ValueRange sums) {
  int rowStride = block.storesAlongRows ? 1 : block.pitch;
  int columnStride = block.storesAlongRows ? block.pitch : 1;
  int copyStride = block.outer * block.pitch;
  auto getOffset = [&](int row, int column, Cell cell) {
    return cell.row % fold * copyStride +
           factors.rows.getDeal().getPosition(row, cell.row / fold) *
               rowStride +
           factors.columns.getDeal().getPosition(column, cell.column) *
               columnStride;
  };
  // In this layout a lane's row is its offset, and its column is its fold.
  FragmentLayout layout = product.instruction.sum;
  for (Cell &step : layout.laneBits)
    step = {getOffset(0, 0, step), step.row % fold};
  auto [laneOffset, lanePart] = locateElement(k, layout);
  Int first = slice * fold * copyStride + firstRow * rowStride + laneOffset;

  PartialArray array = viewShared();
  for (int row : llvm::seq(schedule.getRows()))
    for (int column : llvm::seq(schedule.getColumns()))
      for (int element : llvm::seq(layout.size())) {
        Cell cell = layout.locate(0, element);
        if (schedule.getHalf() && cell.row >= product.instruction.m / 2)
          continue;
        Partial own;
        for (int part : llvm::seq(fold)) {
          Partial next;
          for (int contraction : llvm::seq(contractions))
            next.push_back(vector::ExtractOp::create(
                k, sums[getSumIndex(contraction, part, row, column)], element));
          own = own.empty()
                    ? next
                    : reducer.select(k.equal(lanePart + cell.row % fold, part),
                                     next, own);
        }
        array.store(own, first + getOffset(row, column, cell));
      }
}

Partials SkinnyKernel::addSlices(Int line, Int column, int width) {
  PartialArray array = viewShared();
  SmallVector<Partials> lanes(width);
  for (int64_t nth : llvm::seq(block.copies)) {
    Int place = (line + nth * block.outer) * block.pitch + column;
    for (auto [terms, term] :
         llvm::zip_equal(lanes, array.loadVector(place, width)))
      terms.push_back(term);
  }
  return llvm::map_to_vector(lanes, [&](const Partials &terms) {
    return addPartialSums(values, terms);
  });
}

void SkinnyKernel::emit(ProductSink &sink) {
  sink.setSplits(sweep.getNumSplits());
  TileEpilogue::Shape shape = {origin, rows, columns, block.realRows,
                               block.realColumns};
  if (block.storesAlongRows)
    shape = {origin, columns, rows, block.realColumns, block.realRows};
  TileEpilogue epilogue(values, sink, shape, schedule.getThreads(),
                        /*widest=*/4);
  // A bias that is loaded only at the end would add a trip to memory.
  epilogue.prefetch();
  k.when(isBusy(values, product, origin), [&] { multiply(); });
  // Of rows that are spaced, the last few blocks may have none.
  Value hasRows =
      block.spacing > 1 ? tiling.contains(tile, k.constant(0)) : Value();
  k.when(hasRows, [&] {
    epilogue.emit(k.split(), [&](Place place, int below, int width) {
      Int line = k.min(place.row + below, k.constant(block.outer - 1));
      return addSlices(line, place.column, width);
    });
  });
}

/// Runs `body` for the value of `index`, which is from `first` up to `end`.
static void dispatch(KernelBuilder &k, Int index, int64_t first, int64_t end,
                     function_ref<void(int64_t)> body) {
  if (first + 1 == end)
    return body(first);
  k.either(
      k.equal(index, first), [&] { body(first); },
      [&] { dispatch(k, index, first + 1, end, body); });
}

void SkinnyGenerator::emit(Launches &launches, Schedule s) const {
  auto multiply = [&](Evaluator &values, ProductSink &sink) {
    KernelBuilder &k = values.getBuilder();
    Value shared =
        k.allocateShared(SkinnyBlock(fusion, getProduct(), s).sharedBytes);
    int64_t count = std::ssize(products);
    if (count == 1)
      return SkinnyKernel(values, getProduct(), s, shared, count).emit(sink);
    dispatch(k, k.block() % count, 0, count, [&](int64_t nth) {
      Evaluator own(k, pieces[nth]);
      ProductSink whole(own, Splits(), /*granule=*/1, /*buffer=*/nullptr);
      SkinnyKernel(own, products[nth], s, shared, count).emit(whole);
    });
  };
  emitSplitProduct(launches, Splits::of(s), /*granule=*/1, multiply);
}
