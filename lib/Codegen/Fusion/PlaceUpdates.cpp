//===- PlaceUpdates.cpp - Lets kernels write over their operands ----------===//
//
// Until now kernels were functions of values. Here some results get the memory
// of another value: that of a put's destination, or of the argument that a
// result is declared to replace. Whatever reads the old value has to run first.
//
// A destination that belongs to someone else is copied for the put. A reader
// that cannot run first, since it needs the new value too, gets a copy instead.
//
//===----------------------------------------------------------------------===//

#include "Fusion/InPlace.h"
#include "Fusion/Shapes.h"

#include "tenon/Codegen/Passes.h"
#include "tenon/Transforms/Remarks.h"
#include "tenon/Transforms/SizeAnalysis.h"

#include "llvm/ADT/SetVector.h"

#include <queue>

namespace tenon {
#define GEN_PASS_DEF_PLACEUPDATESPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// Gives the tensor at `position` of a kernel the strides of `model`.
static void setLayout(KernelOp kernel, size_t position, LayoutAttr model) {
  SmallVector<Attribute> layouts(kernel.getLayouts().getValue());
  layouts[position] = LayoutAttr::get(
      kernel.getContext(), cast<LayoutAttr>(layouts[position]).getSizes(),
      model.getStrides(), model.getAlignment());
  kernel.setLayoutsAttr(ArrayAttr::get(kernel.getContext(), layouts));
}

static void setLayout(OpResult tensor, LayoutAttr model) {
  auto producer = cast<KernelOp>(tensor.getOwner());
  setLayout(producer, producer.getInputs().size() + tensor.getResultNumber(),
            model);
  for (OpOperand &use : tensor.getUses())
    setLayout(cast<KernelOp>(use.getOwner()), use.getOperandNumber(), model);
}

/// Makes `uses`, which are of one tensor, read a copy that precedes `next`.
static OpResult readFromCopy(ArrayRef<OpOperand *> uses, Operation *next) {
  Value source = uses.front()->get();
  LayoutAttr layout = cast<KernelOp>(uses.front()->getOwner())
                          .getInputLayout(uses.front()->getOperandNumber());
  ImplicitLocOpBuilder b(next->getLoc(), next);
  auto copy = KernelOp::create(b, source.getType(), source,
                               b.getArrayAttr({layout, layout}),
                               /*schedule=*/nullptr);
  Block *body =
      b.createBlock(&copy.getBody(), {}, source.getType(), b.getLoc());
  YieldOp::create(b, body->getArguments());
  OpResult result = copy->getResult(0);
  for (OpOperand *use : uses)
    use->set(result);
  setLayout(result, getDenseLayout(b.getContext(), layout.getSizes()));
  return result;
}

namespace {
class Placer {
public:
  explicit Placer(func::FuncOp function) : function(function) {}

  void run() {
    findOverwrites();
    for (auto [result, old] : overwrites)
      orderReaders(result, old);
    if (!successors.empty())
      sortKernels();
  }

private:
  void findOverwrites();
  SmallVector<Operation *> getSuccessors(Operation *op) const;
  void orderReaders(OpResult result, Value old);
  void sortKernels();

  func::FuncOp function;
  /// A result, and the value whose memory it takes.
  SmallVector<std::pair<OpResult, Value>> overwrites;
  /// What must follow a kernel though it uses none of its results.
  DenseMap<Operation *, SmallVector<Operation *>> successors;
};
} // namespace

/// Backwards, since a chain of puts has the memory and layout of its last.
void Placer::findOverwrites() {
  Operation *ret = function.front().getTerminator();
  DenseMap<Value, Value> homes; // The argument in whose memory a value lies.
  DenseSet<Value> taken;
  for (auto [index, result] : llvm::enumerate(ret->getOperands())) {
    homes[result] = getReplacedArgument(function, index);
    taken.insert(result);
  }

  for (Operation *op = ret; (op = op->getPrevNode());) {
    auto kernel = dyn_cast<KernelOp>(op);
    if (!kernel)
      continue;
    for (OpResult result : op->getResults()) {
      Value home = homes.lookup(result);
      OpOperand *dest = kernel.getOverwritten(result.getResultNumber());
      if (!dest) {
        if (home)
          overwrites.emplace_back(result, home);
        continue;
      }
      if (isa<BlockArgument>(dest->get()) ? dest->get() != home
                                          : !taken.insert(dest->get()).second) {
        noteDeclined(kernel, "the tensor that it updates is copied first, "
                             "since it is not in place");
        readFromCopy(dest, kernel);
      }
      if (auto computed = dyn_cast<OpResult>(dest->get())) {
        setLayout(computed, kernel.getResultLayout(result.getResultNumber()));
        homes[computed] = home;
      }
      overwrites.emplace_back(result, dest->get());
    }
  }
}

SmallVector<Operation *> Placer::getSuccessors(Operation *op) const {
  SmallVector<Operation *> all = successors.lookup(op);
  llvm::append_range(all, op->getUsers());
  return all;
}

void Placer::orderReaders(OpResult result, Value old) {
  auto writer = cast<KernelOp>(result.getOwner());
  OpOperand *dest = writer.getOverwritten(result.getResultNumber());
  if (old.use_empty() || (dest && old.hasOneUse()))
    return;
  llvm::SetVector<Operation *> later;
  later.insert(writer);
  for (size_t next = 0; next < later.size(); ++next)
    later.insert_range(getSuccessors(later[next]));

  SmallVector<OpOperand *> tooLate;
  for (OpOperand &use : old.getUses())
    if (!later.contains(use.getOwner()))
      successors[use.getOwner()].push_back(writer);
    else if (&use != dest &&
             (use.getOwner() != writer || !canStoreOver(result, old)))
      tooLate.push_back(&use);
  if (tooLate.empty())
    return;
  noteDeclined(writer, "the tensor that it replaces is copied first, since "
                       "its old elements are still needed");
  successors[readFromCopy(tooLate, writer).getOwner()].push_back(writer);
}

/// Keeps the order as far as it can.
void Placer::sortKernels() {
  Block &block = function.front();
  auto ops = llvm::to_vector(llvm::make_pointer_range(block));
  DenseMap<Operation *, size_t> places, awaited;
  for (auto [place, op] : llvm::enumerate(ops)) {
    places[op] = place;
    for (Operation *next : getSuccessors(op))
      ++awaited[next];
  }
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (Operation *op : ops)
    if (awaited[op] == 0)
      ready.push(places[op]);
  while (!ready.empty()) {
    Operation *op = ops[ready.top()];
    ready.pop();
    if (op != ops.back())
      op->moveBefore(ops.back());
    for (Operation *next : getSuccessors(op))
      if (--awaited[next] == 0)
        ready.push(places[next]);
  }
}

namespace {
struct PlaceUpdatesPass : tenon::impl::PlaceUpdatesPassBase<PlaceUpdatesPass> {
  void runOnOperation() override {
    if (getOperation().getBody().hasOneBlock())
      Placer(getOperation()).run();
  }
};
} // namespace
