//===- EarlyLoads.cpp - Moves settled loads above the wait ----------------===//

#include "Overlap/Overlap.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace tenon;

/// Whether `load` reads through the parameter of that number.
static bool reads(LLVM::LoadOp load, Block &body, int32_t parameter) {
  Value address = load.getAddr();
  while (auto offset = address.getDefiningOp<LLVM::GEPOp>())
    address = offset.getBase();
  return address == body.getArgument(parameter);
}

static bool isArithmetic(Operation *op) {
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
static void hoistLoads(WaitPreviousOp wait, ArrayRef<int32_t> settled) {
  auto isSettled = [&](LLVM::LoadOp load) {
    return llvm::any_of(settled, [&](int32_t number) {
      return reads(load, wait->getParentOfType<gpu::GPUFuncOp>().front(),
                   number);
    });
  };
  llvm::SetVector<Operation *> movable;
  auto isAtHand = [&](Value value) {
    Operation *source = value.getDefiningOp();
    return !source || source->getBlock() != wait->getBlock() ||
           source->isBeforeInBlock(wait) || movable.contains(source);
  };
  for (Operation *op = wait; op && !endsBatch(op); op = op->getNextNode()) {
    auto load = dyn_cast<LLVM::LoadOp>(op);
    if ((load ? isSettled(load) : isArithmetic(op)) &&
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

/// The branches that are all that is left to do after `release`, if there are.
static scf::IfOp findChoice(ReleaseNextOp release) {
  Operation *next = release->getNextNode();
  while (isArithmetic(next))
    next = next->getNextNode();
  auto choice = dyn_cast<scf::IfOp>(next);
  return choice && choice.elseBlock() &&
                 choice->getNextNode()->hasTrait<OpTrait::IsTerminator>()
             ? choice
             : nullptr;
}

/// Where blocks choose between the parts, each part gets a wait of its own.
static void hoistInBranches(WaitPreviousOp wait, ArrayRef<int32_t> settled) {
  auto release = cast<ReleaseNextOp>(wait->getNextNode());
  scf::IfOp choice = findChoice(release);
  if (!choice)
    return hoistLoads(wait, settled);
  for (Block *branch : {choice.thenBlock(), choice.elseBlock()}) {
    auto b = OpBuilder::atBlockBegin(branch);
    auto own = cast<WaitPreviousOp>(b.clone(*wait));
    b.clone(*release);
    hoistInBranches(own, settled);
  }
  release.erase();
  wait.erase();
}

/// Whether there are loads through `parameter`, and all precede `wait`.
static bool isLoadedBefore(WaitPreviousOp wait, int32_t parameter) {
  Block &body = *wait->getBlock();
  Operation *last = nullptr;
  body.walk([&](LLVM::LoadOp load) {
    if (reads(load, body, parameter))
      last = body.findAncestorOpInBlock(*load);
  });
  return last && last->isBeforeInBlock(wait);
}

void tenon::startEarly(KernelOp kernel, const Fusion &fusion, LaunchOp launch,
                       SymbolTable &symbols, const Target &target) {
  auto mark = kernel->getAttrOfType<DenseI32ArrayAttr>(settledOperandsAttrName);
  if (!mark || !target.hasDependentLaunch)
    return;
  auto module =
      symbols.lookup<gpu::GPUModuleOp>(launch.getKernel().getRootReference());
  Block &body = (*module.getOps<gpu::GPUFuncOp>().begin()).front();
  WaitPreviousOp wait = *body.getOps<WaitPreviousOp>().begin();

  if (fusion.parts > 1 && findChoice(cast<ReleaseNextOp>(wait->getNextNode())))
    return hoistInBranches(wait, mark);
  hoistLoads(wait, mark);
  if (!target.hasWarpgroups || launch.getRole())
    return;
  auto whole = llvm::filter_to_vector(mark.asArrayRef(), [&](int32_t number) {
    return isLoadedBefore(wait, number);
  });
  prefetchNextWave(kernel, fusion, whole, launch, wait, target);
}
