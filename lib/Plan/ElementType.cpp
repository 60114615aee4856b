//===- ElementType.cpp - The types of a tensor's elements -----------------===//

#include "tenon/Plan/ElementType.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ErrorHandling.h"

using namespace tenon;
using llvm::ArrayRef;

ArrayRef<ElementInfo> tenon::getElementTypes() {
  using enum ElementKind;
  static const ElementInfo types[] = {
#define TENON_ELEMENT_TYPE(Id, name, kind, bits, semantics, code, descriptor)  \
  {ElementType::Id,                                                            \
   name,                                                                       \
   kind,                                                                       \
   bits,                                                                       \
   (kind) == Float ? &llvm::APFloat::semantics() : nullptr,                    \
   code,                                                                       \
   descriptor},
#include "tenon/Plan/ElementTypes.def"
  };
  return types;
}

ArrayRef<ElementInfo> tenon::getTensorElementTypes() {
  return getScalarTypes().drop_back();
}

ArrayRef<ElementInfo> tenon::getScalarTypes() {
  return getElementTypes().take_front(llvm::to_underlying(ElementType::Index) +
                                      1);
}

std::string tenon::listNames(ArrayRef<ElementInfo> types) {
  auto names = llvm::map_range(types.drop_back(),
                               [](const ElementInfo &t) { return t.name; });
  return llvm::join(names, ", ") + " or " + types.back().name.str();
}

const ElementInfo &tenon::getInfo(ElementType type) {
  return getElementTypes()[llvm::to_underlying(type)];
}

int tenon::countBytes(int bits) {
  if (bits == 1)
    return 1;
  if (bits % 8 != 0)
    llvm::reportFatalInternalError("an element of " + llvm::Twine(bits) +
                                   " bits has no size in bytes");
  return bits / 8;
}
