//===- EarlyLoads.cpp - Moves settled loads above the wait ----------------===//

#include "Overlap/Overlap.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tenon;

bool Parameters::reach(Value address) const {
  while (auto offset = address.getDefiningOp<LLVM::GEPOp>())
    address = offset.getBase();
  return contains(address);
}

bool tenon::isArithmetic(Operation *op) {
  // Upstream marks a shuffle pure.
  return op->getNumRegions() == 0 && op->getNumResults() != 0 &&
         isMemoryEffectFree(op) && !isa<gpu::ShuffleOp>(op);
}

/// Whether the generator meant the loads after `op` to wait for those before.
static bool endsBatch(Operation *op) {
  auto stop = [](Operation *inner) {
    return isa<LoopLikeOpInterface, gpu::ShuffleOp, gpu::BarrierOp,
               LLVM::StoreOp>(inner)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return op->walk<WalkOrder::PreOrder>(stop).wasInterrupted();
}

/// Only the first batch of loads moves. Those were to be in flight together, so
/// they take no more registers than before. Their users stay, since the thread
/// would wait for the data before it had asked for the rest.
static void hoistLoads(WaitPreviousOp wait, const Parameters &settled) {
  llvm::SetVector<Operation *> movable;
  auto isAtHand = [&](Value value) {
    Operation *source = value.getDefiningOp();
    return !source || source->isBeforeInBlock(wait) || movable.contains(source);
  };
  for (Operation *op = wait; op && !endsBatch(op); op = op->getNextNode()) {
    auto load = dyn_cast<LLVM::LoadOp>(op);
    if ((load ? settled.reach(load.getAddr()) : isArithmetic(op)) &&
        llvm::all_of(op->getOperands(), isAtHand))
      movable.insert(op);
  }

  DenseSet<Operation *> moved;
  auto isMoved = [&](Operation *op) { return moved.contains(op); };
  Operation *next = wait;
  for (Operation *op : llvm::reverse(movable))
    if (isa<LLVM::LoadOp>(op) || llvm::any_of(op->getUsers(), isMoved)) {
      op->moveBefore(std::exchange(next, op));
      moved.insert(op);
    }
}

/// The parameters for the operands that `kernel` lists under `name`.
static Parameters findParameters(KernelOp kernel, StringRef name,
                                 LaunchOp launch, Block &body) {
  Parameters found;
  if (auto numbers = kernel->getAttrOfType<DenseI32ArrayAttr>(name))
    for (int32_t number : numbers.asArrayRef())
      found.insert(body.getArgument(number));

  if (ArrayAttr maps = launch.getTensorMapsAttr()) {
    auto isMap = [](Value parameter) {
      return parameter.getType() ==
             LLVM::LLVMPointerType::get(parameter.getContext());
    };
    for (auto [map, parameter] :
         llvm::zip_equal(maps.getAsRange<TensorMapAttr>(),
                         llvm::make_filter_range(body.getArguments(), isMap)))
      if (found.contains(body.getArgument(map.getOperand())))
        found.insert(parameter);
  }
  return found;
}

/// At most so many blocks start before the previous kernel has ended.
static int countResident(LaunchOp launch, const Target &target) {
  int threads = static_cast<int>(launch.getThreads());
  int bytes = std::max(static_cast<int>(launch.getSharedBytes()), 1);
  return target.computeUnits *
         std::max(std::min<int>(target.threadsPerUnit / threads,
                                target.sharedBytes / bytes),
                  1);
}

static int64_t countFirstWave(LaunchOp launch, const Target &target) {
  int64_t resident = countResident(launch, target);
  AffineMap grid = launch.getGrid();
  auto blocks =
      dyn_cast<AffineConstantExpr>(grid.getResult(0) * grid.getResult(1));
  return blocks ? std::clamp<int64_t>(blocks.getValue(), 1, resident)
                : resident;
}

void tenon::startEarly(KernelOp kernel, LaunchOp launch, SymbolTable &symbols,
                       const Target &target) {
  if (!target.hasDependentLaunch)
    return;
  auto module =
      symbols.lookup<gpu::GPUModuleOp>(launch.getKernel().getRootReference());
  Block &body = (*module.getOps<gpu::GPUFuncOp>().begin()).front();
  WaitPreviousOp wait = *body.getOps<WaitPreviousOp>().begin();

  if (kernel->hasAttr(releasesAttrName))
    (*body.getOps<ReleaseNextOp>().begin())->moveBefore(&body.front());
  hoistLoads(wait,
             findParameters(kernel, settledOperandsAttrName, launch, body));

  Parameters cold = findParameters(kernel, coldOperandsAttrName, launch, body);
  if (cold.empty())
    return;
  // More would push earlier prefetches out of the cache before they are used.
  int64_t bytes = target.cacheBytes / 4;
  int64_t blocks = countFirstWave(launch, target);
  int64_t each = bytes / (blocks * launch.getThreads() * target.vectorBytes);
  prefetchFirstReads(wait, cold, countResident(launch, target),
                     static_cast<int>(std::clamp<int64_t>(each, 1, 16)));
}
