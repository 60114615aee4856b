//===- Signs.cpp - Unsigned types at a function's borders -----------------===//

#include "Normalize.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

/// Says whether `value` had a sign.
static bool dropSign(Value value) {
  auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(value));
  if (!integer || integer.isSignless())
    return false;
  Type signless = IntegerType::get(value.getContext(), integer.getWidth());
  auto shaped = dyn_cast<ShapedType>(value.getType());
  value.setType(shaped ? shaped.clone(signless) : signless);
  return true;
}

void tenon::dropSigns(func::FuncOp function) {
  Block &body = function.front();
  auto builder = OpBuilder::atBlockBegin(&body);
  for (BlockArgument argument : body.getArguments()) {
    bool isUnsigned = getElementTypeOrSelf(argument).isUnsignedInteger();
    if (!dropSign(argument) || !isUnsigned)
      continue;
    // The program knows that the array is unsigned, so a signed read is meant.
    auto bits = arith::BitcastOp::create(builder, argument.getLoc(),
                                         argument.getType(), argument);
    argument.replaceAllUsesExcept(bits, bits);
  }

  body.walk([](Block *block) {
    llvm::for_each(block->getArguments(), dropSign);
    for (Operation &op : *block)
      llvm::for_each(op.getResults(), dropSign);
  });
  body.walk([](arith::ConstantOp constant) {
    auto elements = dyn_cast<DenseIntElementsAttr>(constant.getValue());
    if (elements && elements.getType() != constant.getType())
      constant.setValueAttr(
          elements.bitcast(getElementTypeOrSelf(constant.getType())));
  });
  body.walk([](UnrealizedConversionCastOp cast) {
    if (!llvm::equal(cast.getOperandTypes(), cast.getResultTypes()))
      return;
    cast.replaceAllUsesWith(cast.getInputs());
    cast.erase();
  });
  function.setType(builder.getFunctionType(
      body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
}
