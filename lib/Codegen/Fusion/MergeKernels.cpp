//===- MergeKernels.cpp - Joins kernels that share an iteration space -----===//
//
// No rule here knows what a softmax is. Two kernels are put together on trial;
// the analysis says whether they have one space, and the scheduler whether it
// would regret it.
//
//===----------------------------------------------------------------------===//

#include "Fusion/Geometry.h"
#include "Fusion/Partition.h"
#include "Generators/Search.h"
#include "TargetPass.h"

#include "tenon/Transforms/Remarks.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/MapVector.h"

namespace tenon {
#define GEN_PASS_DEF_MERGEKERNELSPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// Bounds a thread's accumulators, and how often one op is analysed again.
constexpr size_t maxReductions = 6;
/// Parts of products with a vector need just one accumulator each.
constexpr size_t maxVectorProducts = 12;
/// With more rows and columns, a product's arithmetic outweighs a launch.
constexpr int64_t maxRowsInParts = 32;

static Operation *findReduction(KernelOp kernel) {
  for (Operation &op : kernel.getBody().front())
    if (isReduction(&op))
      return &op;
  return nullptr;
}

/// Such a kernel stays alone, so that it can wait for the others to read.
static bool overwritesSharedTensor(KernelOp kernel) {
  return llvm::any_of(llvm::seq(kernel.getNumResults()), [&](unsigned result) {
    OpOperand *dest = kernel.getOverwritten(result);
    return dest && !dest->get().hasOneUse();
  });
}

namespace {

/// One kernel that does the work of `first` and then of `second`, in the place
/// of `first`. It is erased again unless it is committed.
class Trial {
public:
  Trial(KernelOp first, KernelOp second);
  Trial(const Trial &) = delete;
  Trial &operator=(const Trial &) = delete;
  ~Trial() {
    if (!isCommitted)
      merged.erase();
  }

  KernelOp get() const { return merged; }
  KernelOp commit();

private:
  KernelOp first, second, merged;
  SmallVector<Value> replaced; ///< The results that are still needed.
  bool isCommitted = false;
};

} // namespace

Trial::Trial(KernelOp first, KernelOp second) : first(first), second(second) {
  llvm::MapVector<Value, Attribute> inputs;
  SmallVector<Attribute> resultLayouts;
  for (KernelOp kernel : {first, second}) {
    for (auto [index, input] : llvm::enumerate(kernel.getInputs()))
      if (input.getDefiningOp() != first)
        inputs.try_emplace(input, kernel.getInputLayout(index));
    for (OpResult result : kernel->getResults())
      if (llvm::any_of(result.getUsers(),
                       [&](Operation *user) { return user != second; })) {
        replaced.push_back(result);
        resultLayouts.push_back(
            kernel.getResultLayout(result.getResultNumber()));
      }
  }

  IRRewriter rewriter(first);
  Location loc = first.getLoc();
  auto operands = llvm::to_vector(llvm::make_first_range(inputs));
  auto layouts = llvm::to_vector(llvm::make_second_range(inputs));
  layouts.append(resultLayouts);
  merged =
      KernelOp::create(rewriter, loc, ValueRange(replaced).getTypes(), operands,
                       rewriter.getArrayAttr(layouts), /*schedule=*/nullptr);

  // From the operands and results of the two kernels to values of the new body.
  IRMapping outer;
  Block *body = rewriter.createBlock(&merged.getBody());
  for (Value operand : operands)
    outer.map(operand, body->addArgument(operand.getType(), loc));
  for (KernelOp kernel : {first, second}) {
    Block &block = kernel.getBody().front();
    IRMapping inner;
    for (auto [argument, input] :
         llvm::zip(block.getArguments(), kernel.getInputs()))
      inner.map(argument, outer.lookup(input));
    for (Operation &op : block.without_terminator())
      rewriter.clone(op, inner);
    for (auto [result, yielded] :
         llvm::zip(kernel.getResults(), block.getTerminator()->getOperands()))
      outer.map(result, inner.lookup(yielded));
  }
  YieldOp::create(rewriter, loc,
                  llvm::map_to_vector(replaced, [&](Value result) {
                    return outer.lookup(result);
                  }));

  // Both kernels may have computed the same prologue.
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, merged);
}

KernelOp Trial::commit() {
  isCommitted = true;
  for (auto [from, to] : llvm::zip_equal(replaced, merged.getResults()))
    from.replaceAllUsesWith(to);
  second.erase();
  first.erase();
  return merged;
}

/// Cutting products with a vector into parts leaves fewer threads to run them.
static bool isFasterInParts(const Fusion &merged, ArrayRef<KernelOp> kernels,
                            const Target &target) {
  double apart = 0;
  for (KernelOp kernel : kernels)
    if (auto fusion = llvm::expectedToOptional(Fusion::tryAnalyze(kernel)))
      apart += predictStreamTime(*fusion, target);
  return predictStreamTime(merged, target) < apart;
}

static std::optional<std::string> whyNot(KernelOp merged,
                                         ArrayRef<KernelOp> kernels,
                                         bool mayCut, const Target &target) {
  if (merged->getNumOperands() + merged->getNumResults() > 2 * maxKernelTensors)
    return "one kernel would take too many parameters";
  if (std::cmp_greater(
          llvm::count_if(llvm::make_pointer_range(merged.getBody().front()),
                         isElementwise),
          maxKernelOps))
    return "one kernel would have too many ops";
  llvm::Expected<Fusion> fusion = Fusion::tryAnalyze(merged);
  if (!fusion)
    return llvm::toString(fusion.takeError());
  SmallVector<const Reduction *> reductions = fusion->getReductions();
  bool cutsVectorProducts =
      fusion->parts > 1 && llvm::all_of(reductions, [](const Reduction *each) {
        return isa<MatvecOp, VecmatOp>(each->op);
      });
  if (size_t most = cutsVectorProducts ? maxVectorProducts : maxReductions;
      reductions.size() > most)
    return "a kernel holds at most " + std::to_string(most) + " reductions";
  if (llvm::any_of(reductions, std::mem_fn(&Reduction::isRepeated)) &&
      !isCheapToRepeat(fusion->countOutputs(), fusion->getReducedSize()))
    return "the earlier reduction would be computed again for each element "
           "that it is broadcast to";
  if (cutsVectorProducts &&
      !(mayCut && isFasterInParts(*fusion, kernels, target)))
    return "the products are faster whole than in parts";
  if (fusion->parts > 1 && hasMatrixProducts(*fusion)) {
    ProductAxes axes(*fusion, *reductions.front());
    if (std::min(fusion->space.getSize(axes.m).max(),
                 fusion->space.getSize(axes.n).max()) > maxRowsInParts)
      return "a product this wide is faster whole than in parts";
  }
  return findObjection(*fusion, target);
}

namespace {
struct MergeKernelsPass
    : TargetPass<tenon::impl::MergeKernelsPassBase<MergeKernelsPass>> {
  using TargetPass::TargetPass;

  /// Merges `kernel` into `earlier`, after which no operand of it is produced.
  /// A kernel without a reduction was cut off on purpose, and stays so.
  KernelOp tryMerge(KernelOp earlier, KernelOp kernel, bool explain) {
    if (!findReduction(earlier) || earlier.getSchedule() ||
        kernel.getSchedule() || overwritesSharedTensor(kernel))
      return {};
    Trial trial(earlier, kernel);
    std::optional<std::string> objection =
        whyNot(trial.get(), {earlier, kernel}, mayCut, target);
    if (!objection)
      return trial.commit();
    if (Operation *reduction = findReduction(kernel); explain)
      noteDeclined(reduction ? reduction : kernel, *objection);
    return {};
  }

  /// Whether products may be cut into parts. A program that neither
  /// concatenates nor scatters keeps them whole, and so keeps its tunings.
  bool mayCut = false;

  void runOnOperation() override {
    mayCut = getOperation()
                 .walk([](Operation *op) {
                   return isa<PutOp, tensor::InsertSliceOp>(op)
                              ? WalkResult::interrupt()
                              : WalkResult::advance();
                 })
                 .wasInterrupted();
    // Asking a block that keeps changing for the order would take quadratic
    // time.
    SmallVector<KernelOp> kernels;
    DenseMap<Operation *, size_t> places;
    // The place of the last kernel that read each tensor.
    DenseMap<Value, size_t> lastReader;

    for (KernelOp kernel : llvm::to_vector(getOperation().getOps<KernelOp>())) {
      std::optional<size_t> producer, sibling;
      for (Value input : kernel.getInputs()) {
        if (Operation *op = input.getDefiningOp())
          producer = std::max(producer, std::optional(places.lookup(op)));
        if (lastReader.contains(input))
          sibling = std::max(sibling, std::optional(lastReader[input]));
      }

      size_t place = kernels.size();
      auto join = [&](size_t other, bool isProducer) {
        KernelOp merged = tryMerge(kernels[other], kernel, isProducer);
        if (merged) {
          place = other;
          kernels[place] = merged;
        }
        return merged != nullptr;
      };
      if (!(producer && join(*producer, true)) &&
          !(sibling && sibling > producer && join(*sibling, false)))
        kernels.push_back(kernel);

      places[kernels[place]] = place;
      for (Value input : kernels[place].getInputs())
        if (isa<TensorType>(input.getType()))
          lastReader[input] = std::max(lastReader[input], place);
    }
  }
};
} // namespace

std::unique_ptr<Pass> tenon::createMergeKernelsPass(const Target &target) {
  return std::make_unique<MergeKernelsPass>(target, MergeKernelsPassOptions());
}
