//===- Entry.cpp - Picks a file's function, and inlines its calls ---------===//

#include "Input/Read.h"

#include "Input/Screen.h"
#include "tenon/Plan/Limits.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace tenon;
using llvm::Error;

/// "@a, @b".
static std::string list(ArrayRef<func::FuncOp> functions) {
  constexpr size_t maxNames = 20;
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::interleaveComma(
      functions.take_front(maxNames), os,
      [&](func::FuncOp function) { os << FlatSymbolRefAttr::get(function); });
  return functions.size() > maxNames ? text + ", ..." : text;
}

static llvm::Expected<func::FuncOp> choose(ArrayRef<func::FuncOp> functions,
                                           StringRef entry, StringRef source) {
  auto matches = llvm::filter_to_vector(functions, [&](func::FuncOp function) {
    if (entry.empty())
      return functions.size() == 1 || function.isPublic();
    return function.getName() == entry ||
           "@" + function.getName().str() == entry;
  });
  if (matches.size() == 1)
    return matches.front();
  if (entry.empty())
    return invalid("{0} has {1} functions, so name the entry: {2}", source,
                   functions.size(), list(functions));
  if (matches.empty())
    return invalid("{0} has no function '{1}', only {2}", source, entry,
                   list(functions));
  return invalid("{0} has {1} functions named '{2}'", source, matches.size(),
                 entry);
}

static size_t countOps(Operation *root) {
  size_t count = 0;
  root->walk([&](Operation *) { ++count; });
  return count;
}

/// Upstream's inliner also folds.
static Error inlineCalls(func::FuncOp entry, size_t functionCount,
                         StringRef source) {
  // Each with the number of calls that it is inside.
  SmallVector<std::pair<func::CallOp, size_t>> pending;
  for (func::CallOp call : entry.getOps<func::CallOp>())
    pending.emplace_back(call, 0);
  SymbolTable symbols(entry->getParentOp());
  size_t ops = countOps(entry);

  while (!pending.empty()) {
    auto [call, depth] = pending.pop_back_val();
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    auto refuse = [&](StringRef why) {
      return makeError(
          ErrorKind::Unsupported,
          describe(call->getLoc(),
                   "cannot inline " + list(callee) + ": " + why.str()));
    };
    if (!callee.getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(callee.front().back()))
      return refuse("it needs a body of one block");
    if (callee == entry || depth > functionCount)
      return refuse("the call is recursive");
    ops += countOps(callee);
    if (ops > limits::ops)
      return makeError(ErrorKind::Unsupported, source + ": " +
                                                   describeExcess(Limit::Ops) +
                                                   " with its calls inlined");

    IRMapping values;
    values.map(callee.getArguments(), call.getOperands());
    OpBuilder builder(call);
    for (Operation &op : callee.front().without_terminator())
      if (auto inner = dyn_cast<func::CallOp>(builder.clone(op, values)))
        pending.emplace_back(inner, depth + 1);
    for (auto [result, returned] : llvm::zip_equal(
             call.getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(values.lookup(returned));
    call.erase();
  }
  return Error::success();
}

Error tenon::selectEntry(ModuleOp module, StringRef name, StringRef source) {
  SmallVector<func::FuncOp> functions;
  module.walk([&](func::FuncOp function) {
    if (!function.isExternal() && isa<ModuleOp>(function->getParentOp()))
      functions.push_back(function);
  });
  // --tenon-prepare says what is there instead.
  if (functions.empty())
    return Error::success();

  func::FuncOp entry;
  if (Error error = choose(functions, name, source).moveInto(entry))
    return error;
  if (Error error = inlineCalls(entry, functions.size(), source))
    return error;

  entry->remove();
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (isa<func::FuncOp, ModuleOp>(op))
      op.erase();
  module.push_back(entry);
  return Error::success();
}
