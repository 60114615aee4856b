//===- Staging.cpp - The narrow factor in shared memory -------------------===//

#include "Generators/Skinny/Staging.h"

#include "Cost/Model.h"
#include "Tile/Decoder.h"

using namespace mlir;
using namespace tenon;

/// A vector of padding follows each line of so many steps, and two more each
/// column. Lanes that read 64 bytes each then meet in no bank.
constexpr int lineSteps = 64;

static int64_t getPitch(const SkinnyProduct &product) {
  int64_t lines = model::ceilDiv(product.length.max(), lineSteps);
  return llvm::alignTo(lines * (lineSteps + Staging::width), lineSteps) +
         int64_t{2} * Staging::width;
}

bool Staging::suits(const SkinnyProduct &product) {
  return product.operandBytes == 2 && llvm::all_equal(product.columns.nodes) &&
         product.fusion.space.getSize(product.steps.back())
             .isMultipleOf(width) &&
         product.columns.size.max() <= product.instruction.n &&
         product.length.max() <= product.target.sharedBytes;
}

int Staging::countBytes(const SkinnyProduct &product) {
  return static_cast<int>(product.columns.size.max() * getPitch(product) *
                          product.operandBytes);
}

static Teams formTeams(const SkinnyProduct &product, int threads) {
  return Teams::ofNeighbours(
      threads,
      threads / model::roundUp(product.columns.size.max(), 1, threads));
}

static int getUnroll(const SkinnyProduct &product, const Teams &teams) {
  constexpr int maxUnroll = 4;
  return model::atMost(model::ceilDiv(product.length.max(),
                                      int64_t{Staging::width} * teams.members),
                       maxUnroll);
}

Staging::Staging(Evaluator &values, const SkinnyProduct &product,
                 const Point &origin, int threads, Value memory,
                 const Exchange &exchange)
    : k(values.getBuilder()), values(values), product(product),
      exchange(exchange), memory(memory), teams(formTeams(product, threads)),
      sweep(k, product.length, width, teams.members, getUnroll(product, teams),
            Splits(1)),
      column(values.locateClamped(origin, product.columns.axes,
                                  teams.getTeam(k.thread()))) {
  sweep.split(k.host(1));
}

Point Staging::locate(const Step &step) const {
  return values.locate(column, product.steps, step.index, width);
}

Value Staging::getAddress(const Point &point, Int position) const {
  Int line = position.divide(lineSteps).first;
  Int index =
      point[product.columns.axis] * getPitch(product) + position + line * width;
  return k.advance(memory, product.columns.type, index);
}

void Staging::prefetch() {
  if (sweep.hasOneRound())
    sweep.run(teams.getMember(k.thread()), {},
              [&](ValueRange, ArrayRef<Step> steps) {
                for (const Step &step : steps)
                  values.prefetch(product.columns.nodes, locate(step),
                                  {product.steps.back(), width});
                return Values();
              });
}

void Staging::store(ValueRange lanes, Int position) {
  int run = isExchanged() ? exchange.getRun() : width;
  for (int first = 0; first < width; first += run) {
    Int place = isExchanged() ? exchange.place(position + first) : position;
    k.storeLanes(lanes.slice(first, run), getAddress(column, place),
                 int64_t{run} * product.operandBytes);
  }
}

void Staging::fill() {
  Vector vector{product.steps.back(), width};
  Decoder decoder(values, product.columns.getNode(), product.columns.type);
  Value hasColumn =
      k.less(teams.getTeam(k.thread()), k.param(product.columns.size));
  if (teams.count == 1)
    hasColumn = {};
  values.computeRowInvariants(column);
  sweep.run(teams.getMember(k.thread()), {},
            [&](ValueRange, ArrayRef<Step> steps) {
              for (const Step &step : steps)
                values.prefetch(product.columns.nodes, locate(step), vector);
              for (const Step &step : steps) {
                Values lanes = decoder.decode(locate(step), vector);
                k.when(k.both(hasColumn, step.isReal),
                       [&] { store(lanes, step.index * width); });
              }
              return Values();
            });
  k.barrier();
}

Values Staging::read(const Point &point, Int position, int count) {
  return k.loadLanes(product.columns.type, count, getAddress(point, position),
                     int64_t{std::min(count, width)} * product.operandBytes);
}
