//===- Evaluator.cpp - Runs a program op by op ----------------------------===//

#include "tenon/Reference/Evaluator.h"

#include "Semantics.h"
#include "tenon/Dialect/Ops.h"
#include "tenon/Plan/Error.h"
#include "tenon/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace tenon::reference {

/// --tenon-prepare admits no other types.
static ElementType getTypeOf(Value value) {
  return getElementType(getElementTypeOrSelf(value))
      .value_or(ElementType::Index);
}

static ArrayRef<int64_t> getDeclaredShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

static Tensor evaluateConstant(arith::ConstantOp op) {
  ElementType type = getTypeOf(op);
  auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
  size_t index = 0;
  return {type, getDeclaredShape(op), [&] {
            Attribute element =
                dense ? dense.getValues<Attribute>()[index++] : op.getValue();
            if (auto real = dyn_cast<FloatAttr>(element))
              return fromBits(type,
                              real.getValue().bitcastToAPInt().getZExtValue());
            return wrapTo(type,
                          cast<IntegerAttr>(element).getValue().getZExtValue());
          }};
}

static HostTensor toHost(const Tensor &tensor) {
  ElementType type = tensor.getType();
  size_t count = countElements(tensor.getSizes()), bytes = getBytes(type);
  HostTensor result = {type, Shape(tensor.getSizes()),
                       std::vector<std::byte>(count * bytes),
                       std::vector<double>(count)};
  Reader reader(tensor);
  for (size_t index : llvm::seq(count)) {
    Element element = reader.next();
    store(type, element, &result.bytes[index * bytes]);
    result.tolerances[index] = element.error;
  }
  return result;
}

static bool leavesChoice(Operation *op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  bool adds =
      reduce
          ? reduce.getKind() == ReductionKind::Add
          : isa<ContractionOpInterface, GroupedMatmulOp, SoftmaxMatmulOp>(op);
  return (adds && isFloat(getTypeOf(op->getResult(0)))) ||
         isa<arith::MaxNumFOp, arith::MinNumFOp>(op);
}

namespace {

class Interpreter {
public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a verdict must repeat.
  explicit Interpreter(Freedom freedom) : freedom(freedom) {}

  FailureOr<std::vector<HostTensor>> run(func::FuncOp function,
                                         ArrayRef<HostView> inputs) {
    if (inputs.size() != function.getNumArguments())
      return function.emitError()
             << "the program takes " << function.getNumArguments()
             << " inputs, not " << inputs.size();
    for (auto [argument, view] : llvm::zip(function.getArguments(), inputs))
      if (failed(define(argument, Tensor(getTypeOf(argument), view))))
        return failure();

    Block &body = function.front();
    for (Operation &op : body.without_terminator()) {
      if (auto guard = dyn_cast<cf::AssertOp>(op)) {
        if (Reader(use(guard.getArg())).next().integer == 0)
          return guard.emitError(guard.getMsg());
        continue;
      }
      FailureOr<Tensor> result = evaluateOp(&op);
      if (failed(result) || failed(define(op.getResult(0), *result)))
        return failure();
      if (leavesChoice(&op) || llvm::any_of(op.getOperands(), [&](Value x) {
            return notUnique.contains(x);
          }))
        notUnique.insert(op.getResult(0));
    }
    std::vector<HostTensor> results;
    for (Value result : body.getTerminator()->getOperands()) {
      results.push_back(toHost(use(result)));
      results.back().isUnique = !notUnique.contains(result);
    }
    return results;
  }

private:
  FailureOr<Tensor> evaluateOp(Operation *op) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return evaluateConstant(constant);
    Call call = {op, {}, getTypeOf(op->getResult(0)), freedom, dice};
    for (Value operand : op->getOperands())
      call.operands.push_back(use(operand));
    if (isa<DeviceCallOp>(op))
      return call.refuse() << "cannot be checked: the reference evaluator does "
                              "not run CUDA or HIP source";
    if (isa<SoftmaxMatmulOp>(op))
      return evaluateSoftmaxMatmul(call);
    if (isReduction(op) || isa<GroupedMatmulOp, TopKOp, ArgTopKOp>(op))
      return evaluateReduction(call);
    if (isIndexing(op))
      return evaluateIndexing(call);
    if (isView(op) || isa<UnpackOp, tensor::SplatOp, tensor::DimOp>(op))
      return evaluateShaping(call);
    return evaluateElementwise(call);
  }

  LogicalResult define(Value value, const Tensor &tensor) {
    if (failed(
            verifyCompatibleShape(getDeclaredShape(value), tensor.getSizes())))
      return emitError(value.getLoc()) << "sizes [" << tensor.getSizes()
                                       << "] do not fit " << value.getType();
    live.try_emplace(value, tensor, value.getNumUses());
    return success();
  }

  /// Frees a tensor at its last use, as large programs would not fit otherwise.
  Tensor use(Value value) {
    auto entry = live.find(value);
    auto &[tensor, usesLeft] = entry->second;
    Tensor result = tensor;
    if (--usesLeft == 0)
      live.erase(entry);
    return result;
  }

  Freedom freedom;
  Dice dice;
  DenseMap<Value, std::pair<Tensor, unsigned>> live;
  DenseSet<Value> notUnique;
};

} // namespace

llvm::Expected<std::vector<HostTensor>>
evaluate(StringRef program, ArrayRef<HostView> inputs, Freedom freedom) {
  DialectRegistry registry;
  registerProgramDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  std::string message;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    llvm::raw_string_ostream(message)
        << diagnostic.getLocation() << ": " << diagnostic;
  });

  auto module = parseSourceString<ModuleOp>(program, &context);
  if (!module)
    return makeError(ErrorKind::InvalidProgram, message);
  auto function = cast<func::FuncOp>(module->getBody()->front());
  std::optional<std::vector<HostTensor>> results =
      Interpreter(freedom).run(function, inputs);
  if (!results)
    return makeError(ErrorKind::InvalidArgument, message);
  return std::move(*results);
}

} // namespace tenon::reference
