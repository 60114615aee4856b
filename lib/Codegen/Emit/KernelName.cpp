//===- KernelName.cpp - What a profile calls a kernel ---------------------===//

#include "Emit/KernelName.h"

#include "Fusion/Attention.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Interfaces/CastInterfaces.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ScopedPrinter.h"

#include <set>

using namespace mlir;
using namespace tenon;

constexpr size_t maxElementwiseWords = 4;

static std::string describe(const Fusion &fusion, const Reduction &reduction) {
  if (reduction.isContraction()) {
    AxisSet lhs = fusion.nodes[reduction.inputs[0]].axes,
            rhs = fusion.nodes[reduction.inputs[1]].axes;
    for (AxisId axis : fusion.space.getReducedAxes())
      lhs[axis] = rhs[axis] = false;
    if (lhs == rhs)
      return "dot";
    return (lhs & ~rhs).any() && (rhs & ~lhs).any() ? "matmul" : "matvec";
  }
  if (reduction.kind == ReductionKind::Add)
    return "sum";
  if (reduction.kind == ReductionKind::Mul)
    return "prod";
  return (reduction.position ? "arg" : "") +
         stringifyReductionKind(reduction.kind).str();
}

/// The functions that it applies or, if there is nothing else to say, the plain
/// arithmetic. They are sorted, as the program's order need not be the code's.
static std::set<StringRef> describeElementwise(const Fusion &fusion) {
  std::set<StringRef> functions, arithmetic;
  for (const Node &node : fusion.nodes) {
    if (node.kind == Node::Kind::Checked)
      functions.insert(node.value.getDefiningOp<PutOp>() ? "scatter"
                                                         : "gather");
    Operation *op =
        node.kind == Node::Kind::Compute ? node.value.getDefiningOp() : nullptr;
    if (!op || isa<CastOpInterface>(op))
      continue;
    if (isa<DeviceCallOp>(op))
      functions.insert("custom");
    else if (isa<math::MathDialect>(op->getDialect()) &&
             !getElementTypeOrSelf(node.value).isInteger(1))
      functions.insert(op->getName().stripDialect());
    else
      arithmetic.insert(op->getName().stripDialect());
  }
  if (!functions.empty() || !fusion.stages.empty())
    return functions;
  return arithmetic.empty() ? std::set<StringRef>{"copy"} : arithmetic;
}

std::string tenon::getKernelName(const Fusion &fusion, Attribute schedule,
                                 bool storesResults) {
  StringRef family = schedule.getAbstractAttribute().getName();
  SmallVector<std::string> words = {"tenon", family.split('.').second.str()};
  SmallPtrSet<Operation *, 4> named; // The parts of a product share one.
  for (const Stage &stage :
       llvm::concat<const Stage>(fusion.prelude.stages, fusion.stages))
    for (const Reduction &reduction : stage.reductions)
      if (named.insert(reduction.op).second && !attention::isAttention(fusion))
        words.push_back(describe(fusion, reduction));
  if (storesResults) {
    auto ops = llvm::to_vector(describeElementwise(fusion));
    for (StringRef op : ArrayRef(ops).take_front(maxElementwiseWords))
      words.emplace_back(op);
    words.push_back(
        llvm::to_string(fusion.stores.front().access.getElementType()));
  }
  return llvm::join(words, "_");
}
