//===- ApplyPatterns.cpp - Runs a rewrite's patterns ----------------------===//

#include "tenon/Transforms/ApplyPatterns.h"

#include "tenon/Transforms/Extents.h"

#include "mlir/IR/Remarks.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace tenon;

namespace {
/// The driver tries an op many times, so this reports each reason once.
class DeclineReporter : public ExtentMemo {
  void notifyPatternBegin(const Pattern &, Operation *op) override {
    // The ops that replace one share its location.
    subject = op->getName().getStringRef();
  }

  void notifyMatchFailure(Location loc,
                          function_ref<void(Diagnostic &)> explain) override {
    Diagnostic reason(loc, DiagnosticSeverity::Remark);
    explain(reason << subject << ": ");
    if (reported[loc].insert(reason.str()).second)
      remark::failed(loc,
                     remark::RemarkOpts::name("declined").category("tenon"))
          << reason.str();
  }

  StringRef subject;
  DenseMap<Location, llvm::StringSet<>> reported;
};
} // namespace

LogicalResult tenon::applyPatterns(Operation *root,
                                   RewritePatternSet patterns) {
  DeclineReporter listener;
  GreedyRewriteConfig config;
  config.setListener(&listener)
      .enableFolding(false)
      .enableConstantCSE(false)
      .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)
      .setUseTopDownTraversal()
      .setMaxIterations(GreedyRewriteConfig::kNoLimit);
  return applyPatternsGreedily(root, std::move(patterns), config);
}
