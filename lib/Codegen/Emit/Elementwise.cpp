//===- Elementwise.cpp - One element of an arith or math op ---------------===//

#include "Emit/Elementwise.h"

#include "Emit/Power.h"

#include "Target/DeviceFunction.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/FloatingPointMode.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tenon;
using Predicate = arith::CmpIPredicate;

/// Replaces by 1 a divisor that would trap. The least integer over -1 wraps to
/// itself, as it does over 1.
static Value getSafeDivisor(KernelBuilder &k, Value dividend, Value divisor,
                            bool isSigned) {
  Type type = divisor.getType();
  Value traps = k.compare(Predicate::eq, divisor, 0);
  if (isSigned) {
    Value isLeast = k.compare(Predicate::eq, dividend,
                              llvm::minIntN(type.getIntOrFloatBitWidth()));
    Value overflows = k.both(isLeast, k.compare(Predicate::eq, divisor, -1));
    traps = arith::OrIOp::create(k, traps, overflows);
  }
  return k.select(traps, k.integer(type, 1), divisor);
}

static void makeOperandsSafe(KernelBuilder &k, Operation *op,
                             Values &operands) {
  bool dividesSigned = isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp,
                           arith::FloorDivSIOp>(op);
  if (dividesSigned ||
      isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    operands[1] = getSafeDivisor(k, operands[0], operands[1], dividesSigned);

  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op)) {
    Type type = operands[1].getType();
    operands[1] = arith::AndIOp::create(
        k, operands[1], k.integer(type, type.getIntOrFloatBitWidth() - 1));
  }
}

/// Ops with an exact result map to LLVM's intrinsics, which every back end
/// has. Upstream would call the vendor's math library, which a host may lack.
static Value emitIntrinsic(KernelBuilder &k, Operation *op, Type type,
                           ValueRange operands) {
  auto as = [&]<typename Intrinsic>(std::type_identity<Intrinsic>) -> Value {
    return Intrinsic::create(k, type, operands);
  };
  auto isInClass = [&](llvm::FPClassTest test) -> Value {
    return LLVM::IsFPClass::create(k, type, operands[0], test);
  };
  using std::type_identity;
  return TypeSwitch<Operation *, Value>(op)
      .Case(
          [&](arith::MaxNumFOp) { return as(type_identity<LLVM::MaxNumOp>()); })
      .Case(
          [&](arith::MinNumFOp) { return as(type_identity<LLVM::MinNumOp>()); })
      .Case([&](math::AbsFOp) { return as(type_identity<LLVM::FAbsOp>()); })
      .Case([&](math::CeilOp) { return as(type_identity<LLVM::FCeilOp>()); })
      .Case([&](math::CopySignOp) {
        return as(type_identity<LLVM::CopySignOp>());
      })
      .Case([&](math::FloorOp) { return as(type_identity<LLVM::FFloorOp>()); })
      .Case([&](math::FmaOp) { return as(type_identity<LLVM::FMAOp>()); })
      .Case([&](math::RoundEvenOp) {
        return as(type_identity<LLVM::RoundEvenOp>());
      })
      .Case([&](math::RoundOp) { return as(type_identity<LLVM::RoundOp>()); })
      .Case([&](math::SqrtOp) { return as(type_identity<LLVM::SqrtOp>()); })
      .Case([&](math::TruncOp) { return as(type_identity<LLVM::FTruncOp>()); })
      .Case([&](math::ClampFOp) -> Value {
        Value capped = LLVM::MinimumOp::create(k, operands[0], operands[2]);
        return LLVM::MaximumOp::create(k, capped, operands[1]);
      })
      .Case([&](math::IsFiniteOp) { return isInClass(llvm::fcFinite); })
      .Case([&](math::IsInfOp) { return isInClass(llvm::fcInf); })
      .Case([&](math::IsNaNOp) { return isInClass(llvm::fcNan); })
      .Case([&](math::IsNormalOp) { return isInClass(llvm::fcNormal); })
      .Default(Value());
}

static Value emitScalarOp(KernelBuilder &k, Operation *op, Type type,
                          ValueRange operands) {
  if (Value result = emitIntrinsic(k, op, type, operands))
    return result;
  if (Value result = emitPower(k, op, operands))
    return result;
  OperationState state(k.getLoc(), op->getName(), operands, type,
                       op->getAttrs());
  return k.OpBuilder::create(state)->getResult(0);
}

static Value resize(KernelBuilder &k, Value value, Type type, bool isSigned) {
  if (value.getType().getIntOrFloatBitWidth() >= type.getIntOrFloatBitWidth())
    return k.convert(value, type);
  if (isSigned)
    return arith::ExtSIOp::create(k, type, value);
  return arith::ExtUIOp::create(k, type, value);
}

static Value emitDeviceCall(KernelBuilder &k, DeviceCallOp op,
                            Values operands) {
  auto module = k.getBlock()->getParent()->getParentOfType<gpu::GPUModuleOp>();
  LLVM::LLVMFuncOp function = declareDeviceFunction(module, op);
  for (auto [operand, type] :
       llvm::zip_equal(operands, function.getArgumentTypes()))
    operand = k.convert(operand, type);
  Value result = LLVM::CallOp::create(k, function, operands).getResult();
  return k.convert(result, op.getType().getElementType());
}

/// Adding a byte to the bits of 1.5 * 2^23 adds it to the value. That takes
/// two full-rate instructions, where a conversion has an eighth of the rate.
static Value convertByte(KernelBuilder &k, Value byte, Type type,
                         bool isSigned) {
  Value magic = arith::ConstantOp::create(k, k.getF32FloatAttr(0x1.8p23F));
  Value word = resize(k, byte, k.getI32Type(), isSigned);
  Value sum = arith::AddIOp::create(k, word, k.toWords(magic).front());
  Value exact =
      arith::SubFOp::create(k, k.fromWords(sum, k.getF32Type()), magic);
  return isMinifloat(type) ? k.convert(exact, type)
                           : k.narrowExactly(exact, type);
}

/// Math libraries have no functions of narrow floats, and f32 is wide enough
/// that rounding twice does not change a sum, product, quotient or root.
static bool computesInF32(Operation *op, Type type, Type operand) {
  if (isa<arith::SelectOp, arith::BitcastOp>(op))
    return false;
  return isMinifloat(type) || isMinifloat(operand) ||
         (isNarrowFloat(type) && !isa<CastOpInterface>(op));
}

/// The subnormals of a minifloat are normal in f32.
static Value emitIsNormal(KernelBuilder &k, Value minifloat) {
  APFloat least = APFloat::getSmallestNormalized(
      cast<FloatType>(minifloat.getType()).getFloatSemantics());
  Value size = LLVM::FAbsOp::create(k, k.convert(minifloat, k.getF32Type()));
  Value isFinite =
      LLVM::IsFPClass::create(k, k.getI1Type(), size, llvm::fcFinite);
  Value bound =
      arith::ConstantOp::create(k, k.getF32FloatAttr(least.convertToFloat()));
  return k.both(isFinite, arith::CmpFOp::create(k, arith::CmpFPredicate::OGE,
                                                size, bound));
}

Value tenon::emitElementwise(KernelBuilder &k, Operation *op, Values operands) {
  if (auto call = dyn_cast<DeviceCallOp>(op))
    return emitDeviceCall(k, call, std::move(operands));

  Type type = getElementTypeOrSelf(op->getResult(0));
  Type from = operands[0].getType();
  if (type.isIndex())
    type = k.getI64Type();
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return resize(k, operands[0], type, isa<arith::IndexCastOp>(op));

  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op) &&
      (from.isInteger(8) || isSubByte(from)))
    return convertByte(k, operands[0], type, isa<arith::SIToFPOp>(op));
  if (isa<arith::ExtFOp>(op) || (isa<arith::TruncFOp>(op) && isMinifloat(type)))
    return k.convert(operands[0], type);
  if (isa<math::IsNormalOp>(op) && isMinifloat(from))
    return emitIsNormal(k, operands[0]);

  Type working = type;
  if (computesInF32(op, type, from)) {
    for (Value &operand : operands)
      if (isNarrowFloat(operand.getType()))
        operand = k.convert(operand, k.getF32Type());
    if (isNarrowFloat(type))
      working = k.getF32Type();
  }

  makeOperandsSafe(k, op, operands);
  Value result = emitScalarOp(k, op, working, operands);
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return LLVM::FreezeOp::create(k, result);
  return k.convert(result, type);
}
