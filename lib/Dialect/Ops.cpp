//===- Ops.cpp - The ops that programs are written with -------------------===//

#include "tenon/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

//===----------------------------------------------------------------------===//
// Kinds of types and ops
//===----------------------------------------------------------------------===//

bool tenon::isSupportedElementType(Type type) {
  return getElementType(type) && !type.isIndex() && !isSubByte(type);
}

bool tenon::isSupportedTensorType(Type type) {
  return isViewableTensorType(type) && !isSubByte(getElementTypeOrSelf(type));
}

bool tenon::isViewableTensorType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         getElementType(tensor.getElementType()) &&
         !tensor.getElementType().isIndex();
}

bool tenon::isArithmetic(ReductionKind kind) {
  return kind == ReductionKind::Add || kind == ReductionKind::Mul;
}

bool tenon::isExtremum(ReductionKind kind) {
  using enum ReductionKind;
  return llvm::is_contained({Max, Min, UMax, UMin}, kind);
}

Type tenon::getAccumulatorType(Operation *op) {
  Type result = getElementTypeOrSelf(op->getResult(0));
  if (auto reduce = dyn_cast<ReduceOp>(op);
      reduce && !isArithmetic(reduce.getKind()))
    return result;

  Builder builder(op->getContext());
  if (result.isInteger())
    return result.isInteger(64) ? result : builder.getI32Type();
  auto holdsF64 = [](Type type) { return getElementTypeOrSelf(type).isF64(); };
  if (result.isF64() || llvm::any_of(op->getOperandTypes(), holdsF64))
    return builder.getF64Type();
  return builder.getF32Type();
}

bool tenon::isElementwise(Operation *op) {
  if (isa<DeviceCallOp>(op))
    return true;
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         op->hasTrait<OpTrait::Elementwise>() &&
         isa<RankedTensorType>(op->getResult(0).getType());
}

bool tenon::isView(Operation *op) {
  return isa<TransposeOp, BroadcastOp, tensor::CollapseShapeOp,
             tensor::ExpandShapeOp, tensor::ExtractSliceOp, tensor::CastOp>(op);
}

bool tenon::isIndexing(Operation *op) {
  return isa<GatherOp, ScatterOp, IotaOp, tensor::InsertSliceOp>(op);
}

bool tenon::isReduction(Operation *op) {
  return isa<ContractionOpInterface, ReduceOp, ArgReduceOp, AnyOp, AllOp,
             SoftmaxMatmulOp>(op);
}

SmallVector<int64_t> tenon::dropAxes(ArrayRef<int64_t> shape,
                                     ArrayRef<int64_t> axes) {
  SmallVector<int64_t> rest;
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      rest.push_back(size);
  return rest;
}

//===----------------------------------------------------------------------===//
// Checks that several ops share
//===----------------------------------------------------------------------===//

static RankedTensorType getResultType(Operation *op) {
  return cast<RankedTensorType>(op->getResult(0).getType());
}

/// Checks that `actual` could be `expected` once every `?` is known.
static LogicalResult verifyType(Operation *op, StringRef name,
                                RankedTensorType actual,
                                RankedTensorType expected) {
  if (actual.getElementType() == expected.getElementType() &&
      succeeded(verifyCompatibleShape(actual, expected)))
    return success();
  return op->emitOpError(name) << " must be " << expected << ", not " << actual;
}

static LogicalResult verifyResultType(Operation *op,
                                      RankedTensorType expected) {
  return verifyType(op, "result", getResultType(op), expected);
}

static LogicalResult verifyAxes(Operation *op, ArrayRef<int64_t> axes,
                                RankedTensorType type) {
  for (int64_t axis : axes)
    if (axis < 0 || axis >= type.getRank())
      return op->emitOpError("axis ")
             << axis << " is out of range for " << type;
  if (std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end())
    return op->emitOpError("axes must strictly increase, but are [")
           << axes << "]";
  return success();
}

static LogicalResult verifyIndexType(Operation *op, StringRef name, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (element.isInteger(32) || element.isInteger(64))
    return success();
  return op->emitOpError(name) << " must be i32 or i64, not " << element;
}

/// Checks the element types of an op that chooses its result's.
static LogicalResult verifyArithmeticTypes(Operation *op, ValueRange operands) {
  Type result = getResultType(op).getElementType();
  for (Value operand : operands) {
    Type element = getElementTypeOrSelf(operand);
    if (element.isInteger() != result.isInteger())
      return op->emitOpError("element types must be all float or all integer")
             << ", but an operand has " << element << " and the result "
             << result;
  }
  if (result.isInteger(1))
    return op->emitOpError("cannot accumulate into i1; use a wider result");
  return success();
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

namespace {
struct Part {
  StringRef name, axes;
  RankedTensorType type;
};
} // namespace

static LogicalResult verifyProduct(Operation *op, ArrayRef<Part> parts) {
  // For each letter, the first part that gives it a static size.
  llvm::SmallDenseMap<char, std::pair<StringRef, int64_t>> known;
  for (const auto &[name, letters, type] : parts) {
    if (type.getShape().size() != letters.size())
      return op->emitOpError() << name << " must have rank " << letters.size()
                               << ", not " << type.getRank();
    for (auto [letter, size] : llvm::zip_equal(letters, type.getShape())) {
      if (ShapedType::isDynamic(size))
        continue;
      auto [firstName, firstSize] =
          known.try_emplace(letter, name, size).first->second;
      if (size != firstSize)
        return op->emitOpError()
               << llvm::toUpper(letter) << " is " << firstSize << " in the "
               << firstName << ", but " << size << " in the " << name;
    }
  }
  return verifyArithmeticTypes(op, op->getOperands().take_front(2));
}

static LogicalResult verifyContraction(ContractionOpInterface op) {
  ContractionAxes axes = op.getAxes();
  return verifyProduct(op, {{"lhs", axes.lhs, op.getLhs().getType()},
                            {"rhs", axes.rhs, op.getRhs().getType()},
                            {"result", axes.result, getResultType(op)}});
}

LogicalResult GroupedMatmulOp::verify() {
  if (failed(verifyIndexType(*this, "ends", getEnds().getType())))
    return failure();
  bool sums = sumsEachGroup();
  return verifyProduct(*this, {{"lhs", "mk", getLhs().getType()},
                               {"rhs", sums ? "kn" : "gkn", getRhs().getType()},
                               {"ends", "g", getEnds().getType()},
                               {"result", sums ? "gmn" : "mn", getType()}});
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// Checks that the result is the input without `axes`, and holds `element`.
static LogicalResult verifyReduction(Operation *op, ArrayRef<int64_t> axes,
                                     Type element) {
  auto input = cast<RankedTensorType>(op->getOperand(0).getType());
  if (failed(verifyAxes(op, axes, input)))
    return failure();
  SmallVector<int64_t> shape = dropAxes(input.getShape(), axes);
  return verifyResultType(op, input.clone(shape, element));
}

static LogicalResult verifyNotEmpty(Operation *op, ReductionKind kind,
                                    ArrayRef<int64_t> axes) {
  auto input = cast<RankedTensorType>(op->getOperand(0).getType());
  for (int64_t axis : axes)
    if (input.getDimSize(axis) == 0)
      return op->emitOpError("axis ")
             << axis << " is empty, so it has no " << stringifyEnum(kind);
  return success();
}

LogicalResult ReduceOp::verify() {
  ReductionKind kind = getKind();
  if (isArithmetic(kind))
    return success(succeeded(verifyArithmeticTypes(*this, getInput())) &&
                   succeeded(verifyReduction(*this, getAxes(),
                                             getType().getElementType())));

  Type element = getInput().getType().getElementType();
  if (!element.isInteger() && kind != ReductionKind::Max &&
      kind != ReductionKind::Min)
    return emitOpError() << "kind '" << stringifyEnum(kind)
                         << "' takes integers, not " << element;
  if (failed(verifyReduction(*this, getAxes(), element)))
    return failure();
  return isExtremum(kind) ? verifyNotEmpty(*this, kind, getAxes()) : success();
}

static LogicalResult verifyMaxOrMin(Operation *op, ReductionKind kind) {
  if (kind == ReductionKind::Max || kind == ReductionKind::Min)
    return success();
  return op->emitOpError("kind must be 'max' or 'min', not '")
         << stringifyEnum(kind) << "'";
}

LogicalResult ArgReduceOp::verify() {
  ReductionKind kind = getKind();
  if (failed(verifyMaxOrMin(*this, kind)) ||
      failed(verifyReduction(*this, getAxis(),
                             Builder(getContext()).getI64Type())))
    return failure();
  return verifyNotEmpty(*this, kind, getAxis());
}

template <typename Op>
static LogicalResult verifyRanking(Op op, Type element) {
  RankedTensorType input = op.getInput().getType();
  int64_t axis = op.getAxis();
  if (failed(verifyMaxOrMin(op, op.getKind())) ||
      failed(verifyAxes(op, axis, input)))
    return failure();
  SmallVector<int64_t> shape(input.getShape());
  shape[axis] = ShapedType::kDynamic;
  if (failed(verifyResultType(op, input.clone(shape, element))))
    return failure();
  if (int64_t k = op.getType().getDimSize(axis); k < 1 || k > Op::maxCount)
    return op.emitOpError("axis ")
           << axis << " of the result must have a size from 1 to "
           << Op::maxCount << " in its type, but that is " << op.getType();
  return success();
}

LogicalResult TopKOp::verify() {
  return verifyRanking(*this, getInput().getType().getElementType());
}

LogicalResult ArgTopKOp::verify() {
  return verifyRanking(*this, Builder(getContext()).getI64Type());
}

LogicalResult AnyOp::verify() {
  return verifyReduction(*this, getAxes(), Builder(getContext()).getI1Type());
}

LogicalResult AllOp::verify() {
  return verifyReduction(*this, getAxes(), Builder(getContext()).getI1Type());
}

LogicalResult SoftmaxMatmulOp::verify() {
  RankedTensorType scores = getScores().getType(),
                   values = getValues().getType();
  int64_t rank = getType().getRank();
  for (RankedTensorType type : {scores, values, getType()})
    if (type.getRank() != rank || rank < 2 || rank > 3 ||
        !isa<FloatType>(type.getElementType()))
      return emitOpError("needs matrices of floats, or batches of them, not ")
             << type;
  SmallVector<int64_t> ofValues(scores.getShape()), ofResult = ofValues;
  ofValues[rank - 2] = scores.getShape().back();
  ofValues.back() = ofResult.back() = values.getShape().back();
  if (failed(verifyType(*this, "values", values, values.clone(ofValues))) ||
      (getMask() &&
       failed(verifyType(*this, "mask", getMask().getType(),
                         scores.clone(Builder(getContext()).getI1Type())))) ||
      (getOtherwise() &&
       failed(verifyType(*this, "else", getOtherwise().getType(), getType()))))
    return failure();
  return verifyResultType(*this, getType().clone(ofResult));
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

LogicalResult TransposeOp::verify() {
  RankedTensorType input = getInput().getType();
  ArrayRef<int64_t> permutation = getPermutation();
  if (permutation.size() != input.getShape().size() ||
      !isPermutationVector(permutation))
    return emitOpError("[") << permutation << "] does not name each axis of "
                            << input << " once";
  return verifyResultType(
      *this, input.clone(applyPermutation(input.getShape(), permutation)));
}

LogicalResult BroadcastOp::verify() {
  RankedTensorType input = getInput().getType();
  ArrayRef<int64_t> axes = getAxes();
  if (axes.size() != input.getShape().size())
    return emitOpError("needs a result axis for each axis of ")
           << input << ", but has " << axes.size();
  if (failed(verifyAxes(*this, axes, getType())))
    return failure();

  SmallVector<int64_t> shape(getType().getShape());
  size_t unknown = llvm::count_if(dropAxes(shape, axes), ShapedType::isDynamic);
  if (getSizes().size() != unknown)
    return emitOpError("needs a size for each new '?' axis: expected ")
           << unknown << ", but has " << getSizes().size();

  for (auto [axis, size] : llvm::zip_equal(axes, input.getShape()))
    shape[axis] = size;
  return verifyResultType(*this, input.clone(shape));
}

void UnpackOp::build(OpBuilder &builder, OperationState &state, Value input,
                     Type field) {
  auto words = cast<RankedTensorType>(input.getType());
  SmallVector<int64_t> shape(words.getShape());
  shape.push_back(words.getElementTypeBitWidth() /
                  field.getIntOrFloatBitWidth());
  build(builder, state, words.clone(shape, field), input);
}

LogicalResult UnpackOp::verify() {
  RankedTensorType input = getInput().getType();
  Type word = input.getElementType(), field = getType().getElementType();
  if (!word.isInteger() || word.isInteger(1))
    return emitOpError("takes words of i8, i16, i32 or i64, not ") << word;
  if (getFieldBits() == 1 || getFieldBits() > 8)
    return emitOpError("makes i2, i4, i8, f4E2M1FN or an 8-bit float, not ")
           << field;
  SmallVector<int64_t> shape(input.getShape());
  shape.push_back(getNumFields());
  if (failed(verifyResultType(*this, input.clone(shape, field))))
    return failure();
  if (ShapedType::isDynamic(getType().getShape().back()))
    return emitOpError("result's last size must be ")
           << getNumFields() << ", not '?'";
  return success();
}

//===----------------------------------------------------------------------===//
// Indexing
//===----------------------------------------------------------------------===//

/// Checks that `slices` is what a gather from `whole` gives.
template <typename Op>
static LogicalResult verifySlices(Op op, RankedTensorType whole, StringRef name,
                                  RankedTensorType slices) {
  ArrayRef<int64_t> axes = op.getAxes();
  auto indices = llvm::to_vector(op.getIndices().getTypes());
  if (axes.empty() || axes.size() != indices.size())
    return op.emitOpError("needs a tensor of indices for each of one or more "
                          "axes, but has ")
           << indices.size() << " for " << axes.size();
  if (failed(verifyAxes(op, axes, whole)))
    return failure();
  for (Type type : indices)
    if (failed(verifyIndexType(op, "indices", type)))
      return failure();
  if (failed(verifyCompatibleShapes(indices)))
    return op.emitOpError("indices must have one shape, but are ") << indices;
  ArrayRef<int64_t> shape = cast<ShapedType>(indices.front()).getShape();
  return verifyType(op, name, slices,
                    whole.clone(getSlicesShape(whole.getShape(), axes, shape)));
}

LogicalResult GatherOp::verify() {
  return verifySlices(*this, getInput().getType(), "result", getType());
}

LogicalResult ScatterOp::verify() {
  RankedTensorType dest = getDest().getType();
  if (failed(verifySlices(*this, dest, "updates", getUpdates().getType())))
    return failure();
  return verifyResultType(*this, dest);
}

LogicalResult IotaOp::verify() {
  Type element = getType().getElementType();
  if (!element.isInteger() || element.isInteger(1))
    return emitOpError("elements must be integers wider than i1, not ")
           << element;
  if (getSizes().size() != getType().getNumDynamicDims())
    return emitOpError("needs a size for each '?' axis: expected ")
           << getType().getNumDynamicDims() << ", but has "
           << getSizes().size();
  return verifyAxes(*this, getAxis(), getType());
}

//===----------------------------------------------------------------------===//
// Device functions
//===----------------------------------------------------------------------===//

static bool isIdentifier(StringRef name) {
  return !name.empty() && !llvm::isDigit(name.front()) &&
         llvm::all_of(name,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

LogicalResult DeviceCallOp::verify() {
  if (getInputs().empty())
    return emitOpError("needs at least one operand");
  if (!isIdentifier(getCallee()))
    return emitOpError("function name ")
           << getCalleeAttr() << " is not a C++ identifier";
  // The vendors' compilers would take it for the end.
  if (getSource().contains('\0'))
    return emitOpError("source contains a null character");
  return success();
}

#include "tenon/Dialect/Enums.cpp.inc"
#include "tenon/Dialect/Interfaces.cpp.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Ops.cpp.inc"

void TenonDialect::registerOps() {
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/Ops.cpp.inc"
      >();
}
