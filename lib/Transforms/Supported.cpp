//===- Supported.cpp - The ops and types that a program may have ----------===//

#include "Supported.h"

#include "tenon/Dialect/Ops.h"
#include "tenon/Plan/Limits.h"
#include "tenon/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

/// Why programs may not use `type`; empty if they may.
static std::string findObjection(Type type, bool isUnpacked) {
  if (isa<UnrankedTensorType>(type))
    return "tensors must have a rank";
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return isSupportedElementType(type) || type.isIndex()
               ? ""
               : "values must be tensors, or scalars of " +
                     listNames(getScalarTypes());
  if (tensor.getEncoding())
    return "tensors cannot have an encoding";
  if (tensor.getShape().size() > limits::rank)
    return "tensors have at most " + std::to_string(limits::rank) + " axes";
  Type element = tensor.getElementType();
  if (isSupportedElementType(element) || (isUnpacked && isSubByte(element)))
    return "";
  return (isSubByte(element) ? "only tenon.unpack and its views have elements "
                               "of less than a byte; other elements must be "
                             : "elements must be ") +
         listNames(getTensorElementTypes());
}

static LogicalResult checkTypes(ValueRange values) {
  for (Value value : values) {
    Operation *op = value.getDefiningOp();
    bool isUnpacked = op && (isa<UnpackOp>(op) || isView(op));
    if (std::string why = findObjection(value.getType(), isUnpacked);
        !why.empty())
      return emitError(value.getLoc())
             << "unsupported type " << value.getType() << ": " << why;
  }
  return success();
}

/// So no value of less than a byte is ever stored.
static LogicalResult checkSubByteOperands(Operation *op) {
  if (isView(op) || isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp,
                        arith::SIToFPOp, arith::UIToFPOp, tensor::DimOp>(op))
    return success();
  for (Type type : op->getOperandTypes())
    if (isSubByte(getElementTypeOrSelf(type)))
      return op->emitOpError("cannot take ")
             << type
             << "; widen it first, with arith.extui, extsi, uitofp, sitofp or "
                "extf";
  return success();
}

static bool isSupported(Operation *op) {
  if (isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return op->getNumResults() == 1 &&
           !isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op);
  if (auto insertion = dyn_cast<tensor::InsertSliceOp>(op))
    return insertion.getSourceType().getRank() == insertion.getType().getRank();
  return isReduction(op) || isIndexing(op) ||
         isa<ArgTopKOp, BroadcastOp, DeviceCallOp, GroupedMatmulOp, TopKOp,
             TransposeOp, UnpackOp, tensor::CastOp, tensor::CollapseShapeOp,
             tensor::DimOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp,
             tensor::SplatOp, cf::AssertOp, func::ReturnOp>(op);
}

static LogicalResult checkConstant(arith::ConstantOp op) {
  if (failed(checkTypes(op.getResult())))
    return failure();
  if (isa<IntegerAttr, FloatAttr, DenseElementsAttr>(op.getValue()))
    return success();
  InFlightDiagnostic error = op.emitError(
      "unsupported constant: elements must be written as dense<...>");
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue()))
    error << ", or be imported from a whole resource; the file has "
          << resource.getData().size() << " bytes of '"
          << resource.getRawHandle().getKey() << "' for " << op.getType();
  return error;
}

static LogicalResult checkOp(Operation *op) {
  if (failed(checkSubByteOperands(op)))
    return failure();
  if (!isSupported(op))
    return op->emitError() << "unsupported op '" << op->getName() << "'";
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return checkConstant(constant);
  if (auto mix = dyn_cast<SoftmaxMatmulOp>(op); mix && !mix.getOtherwise())
    return op->emitOpError("needs an 'else' in a program");
  if (auto truncate = dyn_cast<arith::TruncFOp>(op))
    if (auto mode = truncate.getRoundingmode();
        mode && *mode != arith::RoundingMode::to_nearest_even)
      return op->emitError()
             << "unsupported rounding mode '" << stringifyRoundingMode(*mode)
             << "': only 'to_nearest_even' is available";
  return checkTypes(op->getResults());
}

static LogicalResult checkInPlace(func::FuncOp function) {
  DenseSet<Value> replaced;
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    Attribute declared = function.getResultAttr(index, inPlaceAttrName);
    if (!declared)
      continue;
    auto refuse = [&] {
      return function.emitError()
             << "result " << index << " cannot have " << inPlaceAttrName
             << " = " << declared << ": ";
    };
    BlockArgument argument = getReplacedArgument(function, index);
    if (!argument)
      return refuse() << "that is not the number of an argument";
    if (getElementTypeOrSelf(argument) != getElementTypeOrSelf(type) ||
        failed(verifyCompatibleShape(argument.getType(), type)))
      return refuse() << "it is " << type << ", but the argument is "
                      << argument.getType();
    if (!replaced.insert(argument).second)
      return refuse() << "an earlier result replaces that argument";
    if (function.getArgAttr(argument.getArgNumber(), settledAttrName))
      return refuse() << "that argument is declared settled";
  }
  return success();
}

static LogicalResult checkSettled(func::FuncOp function) {
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    Attribute declared = function.getArgAttr(index, settledAttrName);
    if (declared && !isa<UnitAttr>(declared))
      return function.emitError()
             << settledAttrName << " takes no value, but argument " << index
             << " gives it " << declared;
    if (declared && !isa<TensorType>(type))
      return function.emitError()
             << "argument " << index << " cannot be settled: it is " << type
             << ", not a tensor";
  }
  return success();
}

LogicalResult tenon::checkSupported(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("the function needs a body of one block");
  if (function.getNumResults() == 0)
    return function.emitError("the function must return at least one tensor");
  if (std::max(function.getNumArguments(), function.getNumResults()) >
      limits::parameters)
    return function.emitError()
           << "the function has more than " << limits::parameters
           << " arguments or results";
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    if (!isa<TensorType>(type))
      return function.emitError()
             << "result " << index << " must be a tensor, but is " << type;
  if (failed(checkTypes(function.getArguments())) ||
      failed(checkSettled(function)) || failed(checkInPlace(function)))
    return failure();
  return success(llvm::all_of(function.getOps(), [](Operation &op) {
    return succeeded(checkOp(&op));
  }));
}
