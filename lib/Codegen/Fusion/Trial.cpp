//===- Trial.cpp - Two kernels as one, on trial ---------------------------===//

#include "Fusion/Trial.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace tenon;

Trial::Trial(KernelOp first, KernelOp second, KernelOp place)
    : first(first), second(second) {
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

  IRRewriter rewriter(place);
  Location loc = place.getLoc();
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
