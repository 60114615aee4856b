//===- ElementTypes.cpp - Element types as MLIR's types -------------------===//

#include "tenon/Dialect/ElementTypes.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/BuiltinTypes.h"

using namespace mlir;
using namespace tenon;

static bool describes(const ElementInfo &info, Type type) {
  if (auto real = dyn_cast<FloatType>(type))
    return &real.getFloatSemantics() == info.semantics;
  if (info.kind == ElementKind::Index)
    return type.isIndex();
  return info.kind != ElementKind::Float && type.isSignlessInteger(info.bits);
}

std::optional<ElementType> tenon::getElementType(Type type) {
  for (const ElementInfo &info : getElementTypes())
    if (describes(info, type))
      return info.type;
  return std::nullopt;
}

/// MLIR finds a float type by its name, but not by its semantics.
Type tenon::toType(ElementType type, MLIRContext *context) {
  return parseType(getName(type), context);
}

bool tenon::isSubByte(Type type) {
  return type.isSignlessInteger(2) || type.isSignlessInteger(4) ||
         isa<Float4E2M1FNType>(type);
}

bool tenon::isMinifloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 8;
}

bool tenon::isNarrowFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
}
