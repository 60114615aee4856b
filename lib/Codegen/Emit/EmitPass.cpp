//===- EmitPass.cpp - Replaces kernels by launches of gpu.funcs -----------===//

#include "Emit/Generators.h"
#include "Schedule/Geometry.h"
#include "Schedule/Schedule.h"
#include "TargetPass.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon {
#define GEN_PASS_DEF_EMITPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// Whether 32 bits hold every offset and count, with room for a generator to
/// round them up to whole tiles and chunks.
static bool fitsIn32Bits(const Fusion &fusion, Attribute schedule) {
  const IndexSpace &space = fusion.space;
  auto fits = [](uint64_t bound) { return bound <= 1 << 30; };
  uint64_t outputs = fusion.countOutputs().max();

  // Widely spaced rows round their axis up by far more than a tile.
  if (auto map = dyn_cast<MapScheduleAttr>(schedule);
      map && map.getPeel() && map.getRows() > 1) {
    Axes axes = Stream::ofStores(fusion).parallel;
    uint64_t rows = axes.size() > 1 ? space.getSize(axes.end()[-2]).max() : 1;
    uint64_t padded =
        llvm::alignTo(rows, uint64_t{1} * map.getRows() * map.getPeel());
    outputs = llvm::SaturatingMultiply(outputs / rows, padded);
  }

  // A repacked operand has padding, and elements that a prologue may only
  // have computed.
  if (isa<WarpgroupScheduleAttr>(schedule)) {
    ProductAxes axes(fusion, *fusion.getReductions().front());
    auto padded = [&](ArrayRef<AxisId> group) {
      return llvm::alignTo(space.getSize(group).max(), 128);
    };
    uint64_t matrix = std::max(padded(axes.m), padded(axes.n)) * padded(axes.k);
    if (!fits(llvm::SaturatingMultiply<uint64_t>(
            matrix, space.getSize(axes.batch).max())))
      return false;
  }

  // A run counts the elements of a factor, which it too may only compute.
  if (isa<BatchScheduleAttr>(schedule)) {
    ProductAxes axes(fusion, *fusion.getReductions().front());
    Size steps = space.getSize(axes.batch) * fusion.getReducedSize();
    if (!fits((steps * space.getSize(axes.m)).max()) ||
        !fits((steps * space.getSize(axes.n)).max()))
      return false;
  }

  // Each split has its own partial result for each output.
  outputs = llvm::SaturatingMultiply<uint64_t>(outputs, getSplits(schedule));

  return fits(outputs) && fits(fusion.getReducedSize().max()) &&
         llvm::all_of(fusion.getAccesses(),
                      [&](const Access *access) {
                        return fits(space.getBound(access->offset));
                      }) &&
         llvm::all_of(space.getDigits(),
                      [&](const Digit &digit) {
                        return fits(space.getBound(digit.dividend)) &&
                               fits(digit.divisor.max());
                      }) &&
         llvm::all_of(fusion.nodes, [&](const Node &node) {
           auto size = node.value.getDefiningOp<SizeOp>();
           return !size || fits(size.getValue().getValue().max());
         });
}

namespace {
struct EmitPass : TargetPass<tenon::impl::EmitPassBase<EmitPass>> {
  using TargetPass::TargetPass;

  LogicalResult emit(KernelOp kernel, SymbolTable &symbols) {
    Attribute schedule = kernel.getScheduleAttr();
    if (!schedule)
      return kernel.emitOpError("has no schedule; run --tenon-schedule first");
    FailureOr<Fusion> fusion = Fusion::analyze(kernel);
    if (failed(fusion) ||
        failed(verifySchedule(schedule, *fusion, target, kernel.getLoc())))
      return failure();

    unsigned indexBits =
        !wideIndex && fitsIn32Bits(*fusion, schedule) ? 32 : 64;
    Launches launches(kernel, *fusion, target, indexBits, symbols);
    TypeSwitch<Attribute>(schedule)
        .Case<MapScheduleAttr, RowScheduleAttr, ColumnScheduleAttr,
              BatchScheduleAttr>([&](auto typed) {
          launches.storeResults(
              "", [&](Evaluator &values) { emitKernel(values, typed); });
        })
        .Case<TileScheduleAttr, MmaScheduleAttr, SkinnyScheduleAttr,
              WarpgroupScheduleAttr>(
            [&](auto typed) { emitProduct(launches, typed); });

    // Only now is it known what combining the splits adds.
    for (LaunchOp launch : launches.getOps())
      if (std::cmp_greater(launch.getSharedBytes(), target.sharedBytes))
        return emitError(kernel.getLoc())
               << "illegal schedule " << schedule << ": the kernel needs "
               << launch.getSharedBytes() << " bytes of shared memory, but "
               << target.arch << " has " << target.sharedBytes;

    kernel->replaceAllUsesWith(launches.getOps().back());
    kernel.erase();
    return success();
  }

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SmallVector<KernelOp> kernels;
    getOperation().walk([&](KernelOp kernel) { kernels.push_back(kernel); });
    for (KernelOp kernel : kernels)
      if (failed(emit(kernel, symbols)))
        return signalPassFailure();
  }
};
} // namespace

std::unique_ptr<Pass> tenon::createEmitPass(const Target &target,
                                            EmitPassOptions options) {
  return std::make_unique<EmitPass>(target, std::move(options));
}
