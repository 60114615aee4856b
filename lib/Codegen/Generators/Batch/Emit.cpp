//===- Emit.cpp - Many small products -------------------------------------===//
//
//   copy a run of each factor to shared memory; barrier
//   each team multiplies its part of a few matrices; barrier
//   it writes the sums over the factors; barrier
//   the run of sums passes through the epilogue
//
// Blocks are small, so that others on the unit load while one multiplies. All
// sizes are constants, and each element is an immediate away from its thread's
// first. Lanes past the end of a side read whatever follows it. Along m and n
// nobody stores what they make of that; along k they replace it by zero.
//
//===----------------------------------------------------------------------===//

#include "Emit/Launches.h"
#include "Emit/Reducer.h"
#include "Generators/Batch/Batch.h"
#include "Generators/Batch/Run.h"
#include "Tile/MatrixUnit.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::batch;

namespace {
/// Elements of shared memory, by their distance from a thread's first.
using Elements = std::map<int, Value>;

/// A thread's view of an operand's run.
struct View {
  const Matrices &matrices;
  Value shared;
  PerSide<Int> first; ///< The place of its first element along each side.
  Int index;          ///< That of the element in shared memory.
};

class Team {
public:
  Team(Evaluator &values, const Division &division, ArrayRef<Run> runs);

  Values multiply();
  void store(ValueRange sums);

private:
  int countInstructions(Side side) const {
    return llvm::divideCeilSigned(division.getExtent(side),
                                  product.units[side]);
  }
  int getOffset(const View &view, int turn, int row, int column) const;
  std::optional<Cell> place(const View &view, Cell instruction, int element,
                            int step = 0) const;
  int getLimit(const View &view, int nth, int place) const;
  Value isWithin(const View &view, int nth, int limit);

  void forEachVector(const View &view, Int index, Elements &elements,
                     function_ref<void(Value, MutableArrayRef<Value>)> visit);
  SmallVector<Values, 0> read(Side side, int turn, Int trip, int step,
                              int rounds);
  Values multiplyRounds(ValueRange sums, Int trip, int step, int rounds);

  KernelBuilder &k;
  const Division &division;
  const SmallProduct &product;
  Reducer reducer;
  Multiplier multiplier;
  SmallVector<View, 3> views;
};
} // namespace

Team::Team(Evaluator &values, const Division &division, ArrayRef<Run> runs)
    : k(values.getBuilder()), division(division), product(*division.product),
      reducer(values), multiplier(k, product.instruction) {
  Int team = k.thread() / product.instruction.countLanes();
  Int matrix =
      k.min(team / division.countTeams(), k.constant(division.matrices - 1));
  std::array teams = {team / division.countTeams(N) % division.countTeams(M),
                      team % division.countTeams(N), k.constant(0)};
  for (auto [matrices, run] : llvm::zip_equal(product.operands, runs)) {
    auto [row, column] = locateElement(k, *matrices.layout);
    View view = {matrices,
                 run.getShared(),
                 {row, column},
                 run.getPhase() + matrix * matrices.size};
    for (auto [side, first] : llvm::zip_equal(matrices.sides, view.first)) {
      first = teams[side] * division.getTeamStride(side) +
              first / product.runs[side] * division.spacing[side];
      view.index = view.index + first * matrices.strides[side];
    }
    views.push_back(view);
  }
}

//===----------------------------------------------------------------------===//
// Places
//===----------------------------------------------------------------------===//

int Team::getOffset(const View &view, int turn, int row, int column) const {
  const Matrices &matrices = view.matrices;
  return turn * division.matrices * matrices.size +
         row * matrices.strides[matrices.sides[0]] +
         column * matrices.strides[matrices.sides[1]];
}

/// How far `element` of an instruction is from the thread's first, if any lane
/// has a real one there. The instructions' columns start at `step`.
std::optional<Cell> Team::place(const View &view, Cell instruction, int element,
                                int step) const {
  auto [rows, columns] = view.matrices.sides;
  Cell cell = view.matrices.layout->locate(0, element);
  int row = instruction.row * product.units[rows] + cell.row;
  int column = step + instruction.column * product.units[columns] + cell.column;
  Cell found = {division.place(rows, row), division.place(columns, column)};
  bool isInPart = row < division.getExtent(rows) &&
                  (columns == K || column < division.getExtent(columns));
  if (!isInPart || found.row >= product.sizes[rows] ||
      found.column >= product.sizes[columns])
    return std::nullopt;
  return found;
}

/// The bound on a thread's first place along the `nth` side of `view`, below
/// which its element at `place` is real. Equal conditions get equal bounds.
int Team::getLimit(const View &view, int nth, int place) const {
  Side side = view.matrices.sides[nth];
  int64_t limit = std::min(product.sizes[side] - place,
                           division.getReach(side, view.matrices) + 1);
  return llvm::alignTo<int>(limit,
                            std::max<int64_t>(view.first[nth].getDivisor(), 1));
}

Value Team::isWithin(const View &view, int nth, int limit) {
  if (limit > division.getReach(view.matrices.sides[nth], view.matrices))
    return {};
  return k.less(view.first[nth], k.constant(limit));
}

/// Cuts `elements` into the fewest aligned vectors, and visits the address and
/// the lanes of each.
void Team::forEachVector(
    const View &view, Int index, Elements &elements,
    function_ref<void(Value, MutableArrayRef<Value>)> visit) {
  int64_t widest = std::gcd(index.getDivisor(), k.getTarget().vectorBytes /
                                                    view.matrices.getBytes());
  for (auto next = elements.begin(); next != elements.end();) {
    int offset = next->first;
    Values lanes;
    while (std::ssize(lanes) < std::gcd(widest, offset) &&
           elements.contains(offset + lanes.size()))
      lanes.push_back(elements[offset + lanes.size()]);
    lanes.truncate(llvm::bit_floor(lanes.size()));
    visit(k.advance(view.shared, view.matrices.type, index + offset), lanes);
    for (Value lane : lanes)
      (next++)->second = lane;
  }
}

//===----------------------------------------------------------------------===//
// Multiplying
//===----------------------------------------------------------------------===//

/// The operands of the instructions along `side`, for each of `rounds` rounds
/// that start at `step`, moved on by `trip` steps.
SmallVector<Values, 0> Team::read(Side side, int turn, Int trip, int step,
                                  int rounds) {
  const View &view = views[side];
  Type type = view.matrices.type;
  SmallVector<std::optional<Cell>> places;
  Elements elements;
  for (int round : llvm::seq(rounds))
    for (int nth : llvm::seq(countInstructions(side)))
      for (int element : llvm::seq(view.matrices.layout->size()))
        if (auto at =
                places.emplace_back(place(view, {nth, round}, element, step)))
          elements[getOffset(view, turn, at->row, at->column)] = {};

  Int index = view.index + trip * view.matrices.strides[K];
  forEachVector(view, index, elements,
                [&](Value address, MutableArrayRef<Value> lanes) {
                  int count = static_cast<int>(lanes.size());
                  llvm::copy(k.loadLanes(type, count, address,
                                         int64_t{count} * getByteSize(type)),
                             lanes.begin());
                });

  SmallVector<Values, 0> operands;
  Value zero = k.zero(type);
  for (auto rest = ArrayRef(places); !rest.empty();) {
    Values lanes;
    for (int left = view.matrices.layout->size(); left > 0; --left) {
      std::optional<Cell> at = rest.consume_front();
      lanes.push_back(
          at ? k.select(isWithin(view, 1, getLimit(view, 1, at->column)),
                        elements[getOffset(view, turn, at->row, at->column)],
                        zero)
             : zero);
    }
    operands.push_back(product.isFma()
                           ? Values{k.convert(lanes[0], reducer.getTypes()[0])}
                           : multiplier.pack(lanes));
  }
  return operands;
}

Values Team::multiplyRounds(ValueRange carried, Int trip, int step,
                            int rounds) {
  Values sums(carried);
  int rows = countInstructions(M), columns = countInstructions(N);
  for (int turn : llvm::seq(division.turns)) {
    SmallVector<Values, 0> lhs = read(M, turn, trip, step, rounds);
    SmallVector<Values, 0> rhs = read(N, turn, trip, step, rounds);
    for (int round : llvm::seq(rounds))
      for (int row : llvm::seq(rows))
        for (int column : llvm::seq(columns)) {
          const Values &left = lhs[round * rows + row];
          const Values &right = rhs[round * columns + column];
          Value &sum = sums[(turn * rows + row) * columns + column];
          sum = product.isFma() ? reducer.multiplyAdd(left[0], right[0], sum)
                                : multiplier.multiply(left, right, sum);
        }
  }
  return sums;
}

/// Only trips that have no padding are in the loop.
Values Team::multiply() {
  Values sums(static_cast<size_t>(division.turns) * countInstructions(M) *
                  countInstructions(N),
              product.isFma() ? reducer.getIdentity().front()
                              : multiplier.getZero());
  int depth = division.unroll * product.units[K];
  int looped = product.sizes[K] / depth * depth;
  if (looped <= depth)
    looped = 0;
  else
    sums = k.loop(k.constant(0), k.constant(looped / depth), k.constant(1),
                  sums, [&](Int nth, ValueRange carried) {
                    return multiplyRounds(carried, nth * depth, 0,
                                          division.unroll);
                  });
  for (int step = looped; step < product.sizes[K]; step += depth) {
    int left = countInstructions(K) - step / product.units[K];
    sums = multiplyRounds(sums, k.constant(0), step,
                          std::min(division.unroll, left));
  }
  return sums;
}

void Team::store(ValueRange sums) {
  const View &view = views.back();
  // Elements that are real for the same threads are stored together.
  std::map<std::pair<int, int>, Elements> groups;
  auto next = sums.begin();
  for (int turn : llvm::seq(division.turns))
    for (int row : llvm::seq(countInstructions(M)))
      for (int column : llvm::seq(countInstructions(N))) {
        Values lanes =
            product.isFma() ? Values{*next++} : multiplier.unpack(*next++);
        for (int element : llvm::seq<int>(lanes.size()))
          if (std::optional<Cell> at = place(view, {row, column}, element))
            groups[{getLimit(view, 0, at->row), getLimit(view, 1, at->column)}]
                  [getOffset(view, turn, at->row, at->column)] =
                      k.convert(lanes[element], view.matrices.type);
      }

  for (auto &[limits, elements] : groups) {
    Value hasRow = isWithin(view, 0, limits.first);
    k.when(k.both(hasRow, isWithin(view, 1, limits.second)), [&] {
      forEachVector(view, view.index, elements,
                    [&](Value address, MutableArrayRef<Value> lanes) {
                      k.storeLanes(ValueRange(lanes), address,
                                   std::ssize(lanes) *
                                       view.matrices.getBytes());
                    });
    });
  }
}

static void emitKernel(Evaluator &values, BatchScheduleAttr schedule) {
  KernelBuilder &k = values.getBuilder();
  SmallProduct product(values.getFusion(), k.getTarget(), schedule.getFma());
  Division division = Division::of(product, schedule);
  int threads = division.countThreads(), busy = division.countBusyThreads();
  k.setGrid(threads, k.host(product.count).ceilDiv(division.countMatrices()),
            k.host(1));
  k.setOccupancy(division.occupancy);

  const auto &[lhs, rhs, result] = product.operands;
  Value shared = k.allocateShared(division.getSharedBytes());
  Value behindLhs =
      k.advance(shared, k.getI8Type(), k.constant(division.getRhsOffset()));
  std::array runs = {Run(values, division, lhs, lhs.width, shared),
                     Run(values, division, rhs, rhs.width, behindLhs),
                     Run(values, division, result, division.vector, shared)};
  // Copies are in flight while the other factor passes through registers.
  for (Side side : lhs.isAsync ? PerSide<Side>{M, N} : PerSide<Side>{N, M})
    runs[side].fill();
  if (lhs.isAsync || rhs.isAsync) {
    commitCopies(k);
    awaitCopies(k, 0);
  }
  k.barrier();

  Team team(values, division, runs);
  Values sums = team.multiply();
  k.barrier();
  k.when(busy < threads ? k.less(k.thread(), k.constant(busy)) : Value(),
         [&] { team.store(sums); });
  k.barrier();
  runs.back().drain();
}

void BatchGenerator::emit(Launches &launches, Schedule s) const {
  launches.storeResults("", [&](Evaluator &values) { emitKernel(values, s); });
}
