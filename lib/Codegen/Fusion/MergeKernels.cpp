//===- MergeKernels.cpp - Joins kernels that share an iteration space -----===//
//
// No rule here knows what a softmax is. Two kernels are put together on trial;
// the analysis says whether they have one space, and the scheduler whether it
// would regret it.
//
// Some merges can be judged only once both kernels are complete, and so wait
// for a second sweep: a norm's into its product, and that of two neighbours.
//
//===----------------------------------------------------------------------===//

#include "Fusion/Geometry.h"
#include "Fusion/InPlace.h"
#include "Fusion/Kernels.h"
#include "Fusion/Partition.h"
#include "Fusion/Trial.h"
#include "Generators/Search.h"
#include "TargetPass.h"

#include "tenon/Transforms/Remarks.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {
#define GEN_PASS_DEF_MERGEKERNELSPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// Bounds a thread's accumulators, and how often one op is analysed again.
constexpr size_t maxReductions = 6;
/// Eight folds and two more results, each in halves. The time model counts
/// their registers.
constexpr size_t maxReductionsInParts = 20;
/// A long product has little to gain from a prelude, and the model errs by
/// more.
constexpr double clearGain = 1.01;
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

static bool hasProduct(KernelOp kernel) {
  return !kernel.getBody().getOps<ContractionOpInterface>().empty();
}

static bool onlyReduces(KernelOp kernel) {
  return findReduction(kernel) && !hasProduct(kernel);
}

static bool mayMerge(KernelOp first, KernelOp second) {
  for (KernelOp kernel : {first, second})
    if (!kernel.getBody().getOps<SoftmaxMatmulOp>().empty())
      return false;
  // A kernel without a reduction was cut off on purpose, and stays so.
  return findReduction(first) && !first.getSchedule() &&
         !second.getSchedule() && !overwritesSharedTensor(second);
}

/// Whether they read a common tensor, and `second` does not need `first`.
static bool areSiblings(KernelOp first, KernelOp second) {
  auto isShared = [&](Value input) {
    return isa<TensorType>(input.getType()) &&
           llvm::is_contained(first.getInputs(), input);
  };
  return llvm::any_of(second.getInputs(), isShared) &&
         !llvm::is_contained(first->getUsers(), second);
}

/// Whether a caller may write `x + norm(x) * w` over `x`, which only a `norm`
/// that has finished allows.
static bool mayReplaceInputOf(KernelOp norm, KernelOp product) {
  for (OpOperand &use : product->getUses())
    for (Value input : norm.getInputs())
      if (isa<func::ReturnOp>(use.getOwner()) &&
          input.getType() == use.get().getType() &&
          llvm::is_contained(product.getInputs(), input) &&
          canStoreOver(cast<OpResult>(use.get()), input))
        return true;
  return false;
}

/// Whether `second` gathers from a result of `first`. As one kernel, a product
/// would then have other factors for each row, and so no tiles.
static bool gathersFrom(KernelOp first, KernelOp second) {
  return llvm::any_of(second.getBody().getOps<GatherOp>(), [&](GatherOp op) {
    Value source = op.getInput();
    while (source.getDefiningOp() && isView(source.getDefiningOp()))
      source = source.getDefiningOp()->getOperand(0);
    auto argument = dyn_cast<BlockArgument>(source);
    return argument &&
           second.getInputs()[argument.getArgNumber()].getDefiningOp() == first;
  });
}

/// If `second` is only an epilogue of `first`, so may be its other users, as
/// when keys and values are slices of one product. The first to merge pays for
/// cutting that into parts, and the rest follow for nothing.
static int countFollowers(KernelOp first, KernelOp second) {
  if (findReduction(second))
    return 1;
  SmallPtrSet<Operation *, 4> followers = {second};
  for (Value result : first.getResults())
    if (llvm::is_contained(second.getInputs(), result))
      for (Operation *user : result.getUsers())
        if (auto kernel = dyn_cast<KernelOp>(user);
            kernel && !findReduction(kernel))
          followers.insert(user);
  return static_cast<int>(followers.size());
}

/// The stages that are one maximum of integers, as those of a top_k are. Such a
/// stage is a few instructions, so as many as those do not count.
static size_t countRounds(const Fusion &fusion) {
  return std::min<size_t>(
      TopKOp::maxCount, llvm::count_if(fusion.stages, [](const Stage &stage) {
        const Reduction &first = stage.reductions.front();
        return stage.reductions.size() == 1 &&
               first.kind == ReductionKind::Max && first.types[0].isInteger();
      }));
}

/// The error says why `merged` cannot be one kernel.
static llvm::Expected<Fusion> analyzeWithinLimits(KernelOp merged) {
  auto refuse = [](const Twine &why) { return llvm::createStringError(why); };
  if (merged->getNumOperands() + merged->getNumResults() > 2 * maxKernelTensors)
    return refuse("one kernel would take too many parameters");
  if (std::cmp_greater(
          llvm::count_if(llvm::make_pointer_range(merged.getBody().front()),
                         isElementwise),
          maxKernelOps))
    return refuse("one kernel would have too many ops");
  llvm::Expected<Fusion> fusion = Fusion::tryAnalyze(merged);
  if (!fusion)
    return fusion;
  SmallVector<const Reduction *> reductions = fusion->getReductions();
  if (size_t most = fusion->parts > 1 ? maxReductionsInParts : maxReductions;
      reductions.size() - countRounds(*fusion) > most)
    return refuse("a kernel holds at most " + Twine(most) + " reductions");
  if (llvm::any_of(reductions, std::mem_fn(&Reduction::isRepeated)) &&
      !isCheapToRepeat(fusion->countOutputs(), fusion->getReducedSize()))
    return refuse("the earlier reduction would be computed again for each "
                  "element that it is broadcast to");
  if (fusion->parts > 1 && hasMatrixProducts(*fusion)) {
    ProductAxes axes(*fusion, *reductions.front());
    if (std::min(fusion->space.getSize(axes.m).max(),
                 fusion->space.getSize(axes.n).max()) > maxRowsInParts)
      return refuse("a product this wide is faster whole than in parts");
  }
  return fusion;
}

namespace {
/// Why two kernels are tried.
enum class Turn : uint8_t { Producer, Sibling, Neighbour, Prelude };

class Merger {
public:
  Merger(func::FuncOp function, const Target &target, bool explains)
      : function(function), target(target), explains(explains) {}

  void run() {
    joinProducersAndSiblings();
    joinNeighbours();
    joinPreludes();
  }
  double predict(KernelOp kernel);

private:
  void joinProducersAndSiblings();
  void joinNeighbours();
  void joinPreludes();
  std::optional<std::string> whyNot(KernelOp first, KernelOp second,
                                    KernelOp merged, Turn turn);
  KernelOp tryMerge(KernelOp first, KernelOp second, Turn turn);

  func::FuncOp function;
  const Target &target;
  bool explains;
  /// A model's layers ask about the same kernels.
  std::map<Fingerprint, double> times;
};
} // namespace

double Merger::predict(KernelOp kernel) {
  auto [entry, isNew] = times.try_emplace(getFingerprint(kernel));
  if (isNew)
    if (auto fusion = llvm::expectedToOptional(Fusion::tryAnalyze(kernel)))
      entry->second = predictTime(*fusion, target);
  return entry->second;
}

std::optional<std::string> Merger::whyNot(KernelOp first, KernelOp second,
                                          KernelOp merged, Turn turn) {
  llvm::Expected<Fusion> fusion = analyzeWithinLimits(merged);
  if (!fusion)
    return llvm::toString(fusion.takeError());
  auto unlessFaster = [&](std::string why) -> std::optional<std::string> {
    if (predict(merged) * (fusion->prelude ? clearGain : 1) <
        predict(first) + predict(second) * countFollowers(first, second))
      return std::nullopt;
    return why;
  };

  if (fusion->prelude) {
    if (turn != Turn::Prelude)
      return "the earlier reduction is not the product's prelude";
    if (mayReplaceInputOf(first, second))
      return "its result could no longer replace the input that the earlier "
             "reduction reads";
    return unlessFaster("the earlier reduction is faster in a launch of its "
                        "own than repeated in each block");
  }
  if (fusion->parts == 1 || fusion->isChained())
    if (std::optional<std::string> objection = findObjection(*fusion, target))
      return objection;
  if (hasProduct(first) && gathersFrom(first, second))
    return unlessFaster("the product is faster in tiles than at the indices");
  if (fusion->parts > 1 || turn == Turn::Neighbour)
    return unlessFaster("the results are faster whole than in parts");
  return std::nullopt;
}

/// No operand of `second` is produced after `first`. Or else, in a prelude's
/// turn, no result of `first` is used before `second`.
KernelOp Merger::tryMerge(KernelOp first, KernelOp second, Turn turn) {
  if (!mayMerge(first, second))
    return {};
  Trial trial(first, second, /*place=*/turn == Turn::Prelude ? second : first);
  std::optional<std::string> objection =
      whyNot(first, second, trial.get(), turn);
  if (!objection)
    return trial.commit();
  bool getsAnotherTurn = !hasProduct(first) && hasProduct(second);
  if (explains && turn == (getsAnotherTurn ? Turn::Prelude : Turn::Producer)) {
    Operation *reduction = findReduction(second);
    noteDeclined(reduction ? reduction : second, *objection);
  }
  return {};
}

void Merger::joinProducersAndSiblings() {
  // Asking a block that keeps changing for the order would take quadratic time.
  SmallVector<KernelOp> kernels;
  DenseMap<Operation *, size_t> places;
  // The place of the last kernel that read each tensor.
  DenseMap<Value, size_t> lastReader;

  for (KernelOp kernel : llvm::to_vector(function.getOps<KernelOp>())) {
    std::optional<size_t> producer, sibling;
    for (Value input : kernel.getInputs()) {
      if (Operation *op = input.getDefiningOp())
        producer = std::max(producer, std::optional(places.lookup(op)));
      if (lastReader.contains(input))
        sibling = std::max(sibling, std::optional(lastReader[input]));
    }

    size_t place = kernels.size();
    auto join = [&](size_t other, Turn turn) {
      KernelOp merged = tryMerge(kernels[other], kernel, turn);
      if (merged) {
        place = other;
        kernels[place] = merged;
      }
      return merged != nullptr;
    };
    if (!(producer && join(*producer, Turn::Producer)) &&
        !(sibling && sibling > producer && join(*sibling, Turn::Sibling)))
      kernels.push_back(kernel);

    places[kernels[place]] = place;
    for (Value input : kernels[place].getInputs())
      if (isa<TensorType>(input.getType()))
        lastReader[input] = std::max(lastReader[input], place);
  }
}

/// Two norms may come to share a tensor only by their epilogues.
void Merger::joinNeighbours() {
  KernelOp previous;
  for (KernelOp kernel : llvm::to_vector(function.getOps<KernelOp>())) {
    KernelOp first = std::exchange(previous, kernel);
    if (first && onlyReduces(first) && onlyReduces(kernel) &&
        areSiblings(first, kernel))
      if (KernelOp merged = tryMerge(first, kernel, Turn::Neighbour))
        previous = merged;
  }
}

/// A kernel without a product may join its first user.
void Merger::joinPreludes() {
  DenseSet<Operation *> unused;
  for (KernelOp kernel : llvm::to_vector(function.getOps<KernelOp>())) {
    SmallVector<KernelOp> producers;
    for (Value input : kernel.getInputs())
      if (auto producer = input.getDefiningOp<KernelOp>();
          producer && unused.erase(producer))
        producers.push_back(producer);
    if (!hasProduct(kernel)) {
      unused.insert(kernel);
      continue;
    }
    for (KernelOp producer : producers)
      if (KernelOp merged = tryMerge(producer, kernel, Turn::Prelude))
        kernel = merged;
  }
}

double tenon::mergeAndPredict(func::FuncOp function, const Target &target) {
  Merger merger(function, target, /*explains=*/false);
  merger.run();
  double nanoseconds = 0;
  for (KernelOp kernel : function.getOps<KernelOp>())
    nanoseconds += merger.predict(kernel);
  return nanoseconds;
}

namespace {
struct MergeKernelsPass
    : TargetPass<tenon::impl::MergeKernelsPassBase<MergeKernelsPass>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    Merger(getOperation(), target, /*explains=*/true).run();
  }
};
} // namespace

std::unique_ptr<Pass> tenon::createMergeKernelsPass(const Target &target) {
  return std::make_unique<MergeKernelsPass>(target, MergeKernelsPassOptions());
}
