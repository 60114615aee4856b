//===- Reinterpret.cpp - A kernel's value as another type -----------------===//

#include "tenon/Dialect/Reinterpret.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

Type tenon::withElements(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

static Type getBitsType(Type type) {
  unsigned width = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  return withElements(type, IntegerType::get(type.getContext(), width));
}

/// LLVM's bitcast takes no minifloats, and arith's keeps the shape.
Value tenon::reinterpret(ImplicitLocOpBuilder &b, Value value, Type type) {
  auto castElements = [&](Value from, Type to) -> Value {
    return from.getType() == to ? from : arith::BitcastOp::create(b, to, from);
  };
  Type from = getBitsType(value.getType()), to = getBitsType(type);
  if (from != to)
    value = LLVM::BitcastOp::create(b, to, castElements(value, from));
  return castElements(value, type);
}
