//===- ImportLinalg.cpp - From linalg on tensors to a program -------------===//
//
// Named ops are not told apart: each is imported by its maps and its body, as
// a `linalg.generic` is. Only this file includes linalg's headers.
//
//===----------------------------------------------------------------------===//

#include "../Rewriting.h"
#include "LoopNest.h"
#include "SizeArithmetic.h"
#include "tenon/Transforms/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace tenon {
#define GEN_PASS_DEF_IMPORTLINALGPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

//===----------------------------------------------------------------------===//
// What can be imported
//===----------------------------------------------------------------------===//

static LogicalResult checkOperand(linalg::LinalgOp op, OpOperand &operand,
                                  MutableArrayRef<int64_t> loopSizes) {
  Type type = operand.get().getType();
  unsigned number = operand.getOperandNumber();
  if (!isSupportedTensorType(type) && !isSupportedElementType(type) &&
      !type.isIndex())
    return refuse(op) << "operand " << number << " has the type " << type;

  AffineMap map = op.getMatchingIndexingMap(&operand);
  llvm::SmallDenseSet<unsigned> seen;
  for (auto [expr, size] :
       llvm::zip_equal(map.getResults(), op.getShape(&operand))) {
    auto constant = dyn_cast<AffineConstantExpr>(expr);
    auto dim = dyn_cast<AffineDimExpr>(expr);
    if (!constant && !(dim && seen.insert(dim.getPosition()).second))
      return refuse(op) << "operand " << number << " is indexed by "
                        << AffineMapAttr::get(map)
                        << ", not by distinct loops and constants";
    bool isStatic = ShapedType::isStatic(size);
    if (constant) {
      int64_t index = constant.getValue();
      if (index < 0 || (isStatic && index >= size))
        return refuse(op) << "operand " << number << " has no index " << index;
      if (op.isDpsInit(&operand) && (index != 0 || (isStatic && size != 1)))
        return refuse(op) << "it writes only a part of operand " << number;
    } else if (isStatic) {
      int64_t other = std::exchange(loopSizes[dim.getPosition()], size);
      if (ShapedType::isStatic(other) && other != size)
        return refuse(op) << "loop " << dim.getPosition() << " has the sizes "
                          << other << " and " << size;
    }
  }
  return success();
}

static bool canLift(Operation *op) {
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return extract.getIndices().empty() &&
           extract.getTensor().getParentBlock() != op->getBlock();
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return isa<linalg::IndexOp>(op) ||
         (isa_and_present<arith::ArithDialect, math::MathDialect>(
              op->getDialect()) &&
          llvm::all_of(op->getOperandTypes(), isScalar) &&
          llvm::all_of(op->getResultTypes(), isScalar));
}

static FailureOr<StructuredOp> describe(linalg::LinalgOp op) {
  StructuredOp result;
  result.op = op;
  result.body = op.getBlock();
  result.numLoops = op.getNumLoops();
  SmallVector<int64_t> loopSizes(result.numLoops, ShapedType::kDynamic);
  for (OpOperand &operand : op->getOpOperands()) {
    if (failed(checkOperand(op, operand, loopSizes)))
      return failure();
    unsigned number = operand.getOperandNumber();
    Value element;
    if (number < result.body->getNumArguments())
      element = result.body->getArgument(number);
    (op.isDpsInit(&operand) ? result.outputs : result.inputs)
        .push_back(
            {operand.get(), op.getMatchingIndexingMap(&operand), element});
  }

  for (Operation &inner : result.body->without_terminator()) {
    if (!canLift(&inner))
      return refuse(op) << "its body has a '" << inner.getName()
                        << "', which is not arithmetic on scalars";
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      result.indices[index] = index.getDim();
  }
  return result;
}

//===----------------------------------------------------------------------===//
// The import
//===----------------------------------------------------------------------===//

/// An output whose elements are not read must have the right sizes all the
/// same.
static void guardSizes(LoopNest &nest, Value result, Value output) {
  for (int64_t axis : llvm::seq(getTensorType(output).getRank())) {
    if (haveSameSize({result, axis}, {output, axis}))
      continue;
    Value needed = createSize(nest, nest.getLoc(), Axis{result, axis});
    Value given = createSize(nest, nest.getLoc(), Axis{output, axis});
    cf::AssertOp::create(
        nest,
        arith::CmpIOp::create(nest, arith::CmpIPredicate::eq, needed, given),
        "an output has the sizes of its loops");
  }
}

static LogicalResult importStructured(linalg::LinalgOp op) {
  std::optional<StructuredOp> source = describe(op);
  if (!source)
    return failure();
  LoopNest nest(*source);
  for (auto [result, output, yielded] :
       llvm::zip_equal(op->getResults(), source->outputs,
                       source->body->back().getOperands())) {
    if (result.use_empty())
      continue;
    std::optional<Lifted> lifted = nest.getMissingLoops(output.map).empty()
                                       ? nest.lift(yielded)
                                       : importReduction(nest, output, yielded);
    if (!lifted)
      return failure();
    Value tensor = nest.arrange(*lifted, nest.getLoops(output.map));
    guardSizes(nest, tensor, output.value);
    result.replaceAllUsesWith(
        castTo(nest, op.getLoc(), tensor, result.getType()));
  }
  op.erase();
  return success();
}

/// Its elements may be anything, so they are 0.
static void importEmpty(tensor::EmptyOp op) {
  if (!isSupportedTensorType(op.getType()))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value zero = arith::ConstantOp::create(
      builder, builder.getZeroAttr(op.getType().getElementType()));
  op.replaceAllUsesWith(
      tensor::SplatOp::create(builder, zero, op.getType(), op.getDynamicSizes())
          .getResult());
}

/// StableHLO wraps a scalar in a tensor this way.
static void importFromElements(tensor::FromElementsOp op) {
  if (op.getElements().size() != 1 || !isSupportedTensorType(op.getType()))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op.replaceAllUsesWith(tensor::SplatOp::create(builder,
                                                op.getElements().front(),
                                                op.getType(), ValueRange())
                            .getResult());
}

/// torch-mlir keeps weights in resources. One that the file elides stays.
static void importResource(arith::ConstantOp op) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  if (!resource || !isSupportedTensorType(op.getType()))
    return;
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  uint64_t elementBytes = llvm::divideCeil(type.getElementTypeBitWidth(), 8);
  if (bytes.size() != type.getNumElements() * elementBytes)
    return;
  op.setValueAttr(type.getElementType().isInteger(1)
                      ? DenseElementsAttr::get(type, SmallVector<bool>(bytes))
                      : DenseElementsAttr::getFromRawBuffer(type, bytes));
}

static LogicalResult importBody(Block &body) {
  restateSizeArithmetic(body);
  ExtentMemo memo; // Queries only go through ops that are imported already.
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (auto empty = dyn_cast<tensor::EmptyOp>(op))
      importEmpty(empty);
    else if (auto wrapped = dyn_cast<tensor::FromElementsOp>(op))
      importFromElements(wrapped);
    else if (auto constant = dyn_cast<arith::ConstantOp>(op))
      importResource(constant);
    else if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      if (failed(importStructured(structured)))
        return failure();
  }
  // Backwards, so that one sweep takes whole chains.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  return success();
}

namespace {
struct ImportLinalgPass : tenon::impl::ImportLinalgPassBase<ImportLinalgPass> {
  /// --tenon-prepare refuses whatever is left.
  void runOnOperation() override {
    Region &region = getOperation().getBody();
    auto needsImport = [](Operation &op) {
      if (auto constant = dyn_cast<arith::ConstantOp>(op))
        return isa<DenseResourceElementsAttr>(constant.getValue());
      return isa<linalg::LinalgOp, tensor::EmptyOp, tensor::FromElementsOp,
                 cf::AssertOp>(op);
    };
    if (!region.hasOneBlock() || llvm::none_of(region.front(), needsImport))
      return markAllAnalysesPreserved();
    if (failed(importBody(region.front())))
      signalPassFailure();
  }
};
} // namespace

void tenon::registerImportedDialects(DialectRegistry &registry) {
  registry.insert<linalg::LinalgDialect, ml_program::MLProgramDialect>();
}
