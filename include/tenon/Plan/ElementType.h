//===- ElementType.h - The types of a tensor's elements ---------*- C++ -*-===//
//
// Each is a row of ElementTypes.def, and all that is known of it comes from
// there.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PLAN_ELEMENTTYPE_H
#define TENON_PLAN_ELEMENTTYPE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <string>

namespace llvm {
struct fltSemantics;
} // namespace llvm

namespace tenon {

enum class ElementType : uint8_t {
#define TENON_ELEMENT_TYPE(Id, ...) Id,
#include "tenon/Plan/ElementTypes.def"
};

/// Only a scalar can be an `Index`.
enum class ElementKind : uint8_t { Bool, Integer, Float, Index };

struct ElementInfo {
  ElementType type;
  llvm::StringRef name; ///< As programs spell it: "bf16".
  ElementKind kind;
  int bits; ///< Of a value. `getBytes` is its size in memory.
  const llvm::fltSemantics *semantics; ///< Null unless it is a float.
  uint8_t dlpackCode;
  llvm::StringRef numpyDescriptor; ///< Without a byte order: "f2".
};

/// In the order of `ElementType`.
llvm::ArrayRef<ElementInfo> getElementTypes();
/// Those that a tensor in memory can have.
llvm::ArrayRef<ElementInfo> getTensorElementTypes();
/// The same, and `index`.
llvm::ArrayRef<ElementInfo> getScalarTypes();
/// Their names, for a message: "i1, i8 or f16".
std::string listNames(llvm::ArrayRef<ElementInfo> types);

const ElementInfo &getInfo(ElementType type);
inline llvm::StringRef getName(ElementType type) { return getInfo(type).name; }
inline int getBits(ElementType type) { return getInfo(type).bits; }
inline bool isFloat(ElementType type) {
  return getInfo(type).kind == ElementKind::Float;
}

/// The size in memory of a value of `bits`. A bool takes a byte. No other part
/// of a byte has a size of its own, and to ask for one is a fatal error.
int countBytes(int bits);
inline int getBytes(ElementType type) { return countBytes(getBits(type)); }

} // namespace tenon

#endif // TENON_PLAN_ELEMENTTYPE_H
