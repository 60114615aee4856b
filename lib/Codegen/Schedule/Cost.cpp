//===- Cost.cpp - What a kernel moves and computes, and how long ----------===//
//
// The time is a roofline: the longer of moving the bytes and of doing the
// arithmetic, after the fixed latencies.
//
//===----------------------------------------------------------------------===//

#include "Schedule/Cost.h"

#include "Schedule/Matrix/BulkProduct.h"
#include "Schedule/Matrix/MatrixProduct.h"
#include "Schedule/Schedule.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace tenon;

int tenon::weighCompute(const Node &node) {
  Operation *op = node.value.getDefiningOp();
  if (isa<math::ErfOp, math::ErfcOp>(op))
    return 32;
  // Most of what is not plain arithmetic is a function of a vendor's library.
  return isa<arith::ArithDialect>(op->getDialect()) ? 1 : 16;
}

SmallVector<Size> tenon::getTraffic(const Fusion &fusion) {
  llvm::MapVector<Value, Size> footprints;
  for (const Access *access : fusion.getAccesses()) {
    Size bytes = fusion.getFootprint(*access);
    if (Size &largest = footprints[access->tensor]; bytes.max() > largest.max())
      largest = bytes;
  }
  return llvm::to_vector(llvm::make_second_range(footprints));
}

Size tenon::countFlops(const Fusion &fusion) {
  return fusion.countOutputs() * fusion.getReducedSize() *
         std::ssize(fusion.getReducedNodes());
}

static uint64_t evaluate(const Size &count, ArrayRef<int64_t> symbols) {
  uint64_t value = count.getFactor();
  for (const Symbol &symbol : count.getSymbols())
    value = llvm::SaturatingMultiply<uint64_t>(value, symbols[symbol.id]);
  return value;
}

/// What the arithmetic of a long kernel reaches, in GFLOP/s.
static double getRate(const Fusion &fusion, Attribute schedule,
                      const Target &target) {
  // The shares of the rated speeds that an H100 reaches.
  constexpr double tiles = 0.75, subgroups = 0.55, warpgroups = 0.78;
  const Speed &speed = target.speed;
  auto batch = dyn_cast<BatchScheduleAttr>(schedule);
  if ((batch && !batch.getFma()) ||
      isa<MmaScheduleAttr, SkinnyScheduleAttr, WarpgroupScheduleAttr>(
          schedule)) {
    const MatrixInstruction *instruction =
        findMatrixInstruction(fusion, *fusion.getReductions().front(), target);
    bool isSecondBest =
        target.hasWarpgroups && !isa<WarpgroupScheduleAttr>(schedule);
    return speed.matrixGigaflops * (isSecondBest ? subgroups : warpgroups) * 2 /
           getBytes(instruction->operand);
  }
  bool isDouble = llvm::any_of(fusion.getReductions(), [](auto *reduction) {
    return reduction->types.front().isF64();
  });
  return (isDouble ? speed.doubleGigaflops : speed.gigaflops) *
         (batch || isa<TileScheduleAttr>(schedule) ? tiles : 1);
}

/// The bytes of the operands that are copied before they are multiplied.
static uint64_t countRepacked(const Fusion &fusion, Attribute schedule,
                              const Target &target, ArrayRef<int64_t> symbols) {
  auto warpgroup = dyn_cast<WarpgroupScheduleAttr>(schedule);
  if (!warpgroup)
    return 0;
  auto product = hopper::BulkProduct::match(fusion, target).value();
  auto count = [&](bool isRepacked, ArrayRef<AxisId> side) {
    const IndexSpace &space = fusion.space;
    Size bytes = space.getSize(product.axes.batch) * space.getSize(side) *
                 fusion.getReducedSize() * getByteSize(product.type);
    return isRepacked ? evaluate(bytes, symbols) : 0;
  };
  return llvm::SaturatingAdd(count(warpgroup.getRepackM(), product.axes.m),
                             count(warpgroup.getRepackN(), product.axes.n));
}

static bool combinesInSecondLaunch(Attribute schedule) {
  return getSplits(schedule) > 1 &&
         !isa<RowScheduleAttr, ColumnScheduleAttr>(schedule);
}

void tenon::addKernelCost(Estimate &total, const Fusion &fusion,
                          Attribute schedule, const Target &target,
                          ArrayRef<int64_t> symbols) {
  uint64_t bytes = 0;
  for (const Size &footprint : getTraffic(fusion))
    bytes = llvm::SaturatingAdd(bytes, evaluate(footprint, symbols));
  uint64_t flops = evaluate(countFlops(fusion), symbols);
  uint64_t repacked = countRepacked(fusion, schedule, target, symbols);

  const Speed &speed = target.speed;
  double bandwidth = speed.gigabytesPerSecond * memoryEfficiency;
  double moving = static_cast<double>(bytes) / bandwidth;
  double computing =
      static_cast<double>(flops) / getRate(fusion, schedule, target);
  int launches = 1 + (repacked != 0) + combinesInSecondLaunch(schedule);
  double overhead = launches * speed.launchNanoseconds +
                    (getSplits(schedule) > 1 ? speed.splitNanoseconds : 0) +
                    2 * static_cast<double>(repacked) / bandwidth;

  total.kernels += launches;
  total.bytesMoved = llvm::SaturatingAdd(total.bytesMoved, bytes);
  total.flops = llvm::SaturatingAdd(total.flops, flops);
  total.microseconds += (overhead + std::max(moving, computing)) / 1000;
}
