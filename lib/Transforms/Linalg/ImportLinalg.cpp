//===- ImportLinalg.cpp - From linalg on tensors to a program -------------===//
//
// Named ops are not told apart: each is imported by its maps and its body, as
// a `linalg.generic` is.
//
//===----------------------------------------------------------------------===//

#include "../Rewriting.h"
#include "LoopNest.h"
#include "Normalize.h"
#include "Refusals.h"
#include "Scalars.h"
#include "tenon/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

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
    bool isPlain = constant || (dim && seen.insert(dim.getPosition()).second);
    if (!isPlain && op.isDpsInit(&operand))
      return refuse(op) << "operand " << number << " is written at "
                        << AffineMapAttr::get(map)
                        << ", not at distinct loops and constants";
    bool isStatic = ShapedType::isStatic(size);
    if (constant) {
      int64_t index = constant.getValue();
      if (index < 0 || (isStatic && index >= size))
        return refuse(op) << "operand " << number << " has no index " << index;
      if (op.isDpsInit(&operand) && (index != 0 || (isStatic && size != 1)))
        return refuse(op) << "it writes only a part of operand " << number;
    } else if (dim && isStatic) {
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
    return extract.getTensor().getParentBlock() != op->getBlock();
  return isa<linalg::IndexOp, cf::AssertOp>(op) || isScalarArithmetic(op);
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
  for (auto index : result.body->getOps<linalg::IndexOp>())
    result.indices[index] = index.getDim();
  return result;
}

/// Its result stands for an output, whose elements the body cannot read.
static FailureOr<StructuredOp> describe(tensor::GenerateOp op) {
  if (!isSupportedTensorType(op.getType()))
    return refuse(op) << "its result has the type " << op.getType();
  Block &body = op.getBody().front();
  StructuredOp result = {op, &body, body.getNumArguments()};
  result.outputs.push_back({op, AffineMap::getMultiDimIdentityMap(
                                    result.numLoops, op.getContext())});
  for (BlockArgument index : body.getArguments())
    result.indices[index] = index.getArgNumber();
  return result;
}

//===----------------------------------------------------------------------===//
// The import
//===----------------------------------------------------------------------===//

/// A plan checks what it can. Of data, a body may assert only what a gather
/// checks anyway.
static LogicalResult importAssertions(LoopNest &nest) {
  SizeArithmetic &sizes = nest.sizes;
  Block &body = *nest.source.body;
  if (body.getOps<cf::AssertOp>().empty())
    return success();
  SmallVector<Formula> checked;
  for (auto extract : body.getOps<tensor::ExtractOp>())
    for (auto [axis, index] : llvm::enumerate(extract.getIndices())) {
      Formula at = sizes.of(index),
              size =
                  sizes.of({extract.getTensor(), static_cast<int64_t>(axis)});
      Formula above = sizes.negate(sizes.less(at, sizes.constant(0)));
      Formula below = sizes.less(at, size);
      checked.append({above, below, sizes.min(above, below)});
    }
  for (auto guard : body.getOps<cf::AssertOp>())
    if (failed(sizes.require(guard.getArg(), guard.getMsg())) &&
        !llvm::is_contained(checked, sizes.of(guard.getArg())))
      return refuse(nest.source.op)
             << "its body asserts " << guard.getMsgAttr()
             << ", but a kernel checks only that its indices are in range; "
                "remove the assertion";
  return success();
}

static LogicalResult importStructured(std::optional<StructuredOp> source,
                                      ImportState &state) {
  if (!source)
    return failure();
  Operation *op = source->op;
  for (Operation &inner : source->body->without_terminator())
    if (!canLift(&inner))
      return refuse(op) << "its body has a '" << inner.getName()
                        << "', which is not arithmetic on scalars";
  LoopNest nest(*source, state);
  if (failed(importAssertions(nest)))
    return failure();
  for (auto [result, output, yielded] :
       llvm::zip_equal(op->getResults(), nest.source.outputs,
                       source->body->back().getOperands())) {
    if (result.use_empty())
      continue;
    std::optional<Lifted> lifted = nest.getMissingLoops(output.map).empty()
                                       ? nest.lift(yielded)
                                       : importReduction(nest, output, yielded);
    if (!lifted)
      return failure();
    Value tensor = nest.arrange(*lifted, nest.getLoops(output.map));
    // An output whose elements are not read must have the right sizes too.
    for (int64_t axis : llvm::seq(getTensorType(tensor).getRank())) {
      Formula needed = nest.sizes.of({tensor, axis});
      nest.sizes.requireEqual(needed, nest.sizes.of({output.value, axis}),
                              "an output has the sizes of its loops");
    }
    result.replaceAllUsesWith(
        castTo(nest, op->getLoc(), tensor, result.getType()));
  }
  return success();
}

/// --tenon-prepare refuses one that is left as it is.
static LogicalResult importGuard(cf::AssertOp guard, ImportState &state) {
  if (succeeded(state.sizes.require(guard.getArg(), guard.getMsg())))
    guard.erase();
  else if (state.boxes.contains(guard.getArg()))
    return refuseData(guard, "the condition");
  return success();
}

/// torch-mlir keeps weights in resources. One that the file elides stays.
static void importResource(arith::ConstantOp op) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  if (!resource || !isSupportedTensorType(op.getType()))
    return;
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  uint64_t elementBytes = llvm::divideCeil(type.getElementTypeBitWidth(), 8);
  if (!type.hasStaticShape() ||
      bytes.size() != type.getNumElements() * elementBytes)
    return;
  op.setValueAttr(type.getElementType().isInteger(1)
                      ? DenseElementsAttr::get(type, SmallVector<bool>(bytes))
                      : DenseElementsAttr::getFromRawBuffer(type, bytes));
}

static LogicalResult importOp(Operation *op, ImportState &state) {
  state.sizes.builder.setInsertionPoint(op);
  state.sizes.builder.setLoc(op->getLoc());
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return importStructured(describe(structured), state);
  if (auto guard = dyn_cast<cf::AssertOp>(op))
    return importGuard(guard, state);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    importResource(constant);
  if (failed(importScalars(op, state)))
    return failure();
  auto generate = dyn_cast<tensor::GenerateOp>(op);
  return generate ? importStructured(describe(generate), state) : success();
}

static LogicalResult importBody(Block &body) {
  ExtentMemo memo; // Queries only go through ops that are imported already.
  ImportState state = {SizeArithmetic(body.getParentOp()->getContext())};
  SmallVector<Operation *> structured;
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (isa<linalg::LinalgOp, tensor::GenerateOp>(op))
      structured.push_back(&op);
    if (failed(importOp(&op, state)))
      return failure();
  }
  for (Operation *op : llvm::reverse(structured))
    op->erase();
  return success();
}

/// Programs in the dialect alone stay as they are.
static bool needsImport(Operation &op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<DenseResourceElementsAttr>(constant.getValue());
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return crops(pad);
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp, arith::SelectOp>(op))
    return op.getResult(0).getType().isIndex();
  return !op.isRegistered() ||
         isa<affine::AffineDialect, complex::ComplexDialect,
             linalg::LinalgDialect, scf::SCFDialect>(op.getDialect()) ||
         isa<cf::AssertOp, tensor::EmptyOp, tensor::ExtractOp,
             tensor::FromElementsOp, tensor::GenerateOp,
             UnrealizedConversionCastOp>(op);
}

static LogicalResult importFunction(func::FuncOp function) {
  Block &body = function.front();
  dropSigns(function);
  if (failed(finishStableHLO(function)))
    return failure();
  eraseDeadOps(body);
  if (failed(checkFeatures(body)) || failed(normalizeBodies(function)))
    return failure();
  eraseDeadOps(body);
  if (failed(importBody(body)))
    return failure();
  eraseDeadOps(body);
  return success();
}

namespace {
struct ImportLinalgPass : tenon::impl::ImportLinalgPassBase<ImportLinalgPass> {
  /// --tenon-prepare refuses whatever is left.
  void runOnOperation() override {
    Region &region = getOperation().getBody();
    if (!region.hasOneBlock() || llvm::none_of(region.front(), needsImport) ||
        !isa<func::ReturnOp>(region.front().back()))
      return markAllAnalysesPreserved();
    if (failed(importFunction(getOperation())))
      signalPassFailure();
  }
};
} // namespace

void tenon::registerImportedDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, complex::ComplexDialect,
                  linalg::LinalgDialect, ml_program::MLProgramDialect,
                  scf::SCFDialect>();
}
