//===- ReadBytecode.cpp - Reads bytecode that may be damaged --------------===//
//
// MLIR's reader builds attributes and types without the checks that its parser
// of text has. It lets a callback look at each one first.
//
//===----------------------------------------------------------------------===//

#include "Input/Read.h"

#include "Input/Screen.h"
#include "tenon/Plan/Limits.h"

#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace mlir;
using namespace tenon;

//===----------------------------------------------------------------------===//
// Before an attribute or type is built
//===----------------------------------------------------------------------===//

namespace {
/// Follows the builtin dialect's encodings (BuiltinDialectBytecode.td) up to
/// the last field that could do harm. Failing to read a part may only mean that
/// the reader puts it off, and will come back.
class Preview {
public:
  Preview(DialectBytecodeReader &reader, std::optional<Limit> &exceeded)
      : reader(reader), exceeded(exceeded) {}

  bool admits(Attribute);
  bool admits(Type);

private:
  bool read(uint64_t &number) { return succeeded(reader.readVarInt(number)); }
  bool skip() { return read(last); }
  /// MLIR reserves room for a list before it sees whether the entries exist.
  bool skipList(function_ref<bool()> skipEntry);
  bool skipList() {
    return skipList([&] { return skip(); });
  }
  bool skipShape();
  bool admitsNumber();
  bool admitsArray();
  bool admitsElements();
  bool admitsStrings();

  DialectBytecodeReader &reader;
  std::optional<Limit> &exceeded;
  uint64_t last = 0; ///< The number that was skipped.
};
} // namespace

bool Preview::skipList(function_ref<bool()> skipEntry) {
  uint64_t length = 0;
  if (!read(length))
    return false;
  for (; length != 0; --length)
    if (!skipEntry())
      return false;
  return true;
}

bool Preview::skipShape() {
  return skipList([&] {
    int64_t size = 0;
    return succeeded(reader.readSignedVarInt(size)) &&
           (size >= 0 || ShapedType::isDynamic(size));
  });
}

bool Preview::admitsNumber() {
  Type type;
  return succeeded(reader.readType(type)) && type.isIntOrIndexOrFloat() &&
         (type.isIndex() || type.getIntOrFloatBitWidth() <= 64 || skipList());
}

bool Preview::admitsArray() {
  Type type;
  ArrayRef<char> bytes;
  return succeeded(reader.readType(type)) && skip() &&
         succeeded(reader.readBlob(bytes)) && type.isIntOrFloat() &&
         last <= bytes.size() &&
         last * llvm::divideCeil(type.getIntOrFloatBitWidth(), 8) ==
             bytes.size();
}

/// MLIR's own count wraps.
static uint64_t countElements(ShapedType type) {
  uint64_t count = 1;
  for (uint64_t size : type.getShape())
    count = llvm::SaturatingMultiply(count, size);
  return count;
}

bool Preview::admitsElements() {
  ShapedType type;
  ArrayRef<char> bytes;
  if (failed(reader.readType(type)) || failed(reader.readBlob(bytes)))
    return false;
  Type element = type.getElementType();
  if (auto complex = dyn_cast<ComplexType>(element))
    element = complex.getElementType();
  bool isSplat = false;
  return type.hasStaticShape() && element.isIntOrIndexOrFloat() &&
         !element.isInteger(0) &&
         DenseElementsAttr::isValidRawBuffer(type, bytes, isSplat) &&
         (isSplat || countElements(type) / 8 <= bytes.size());
}

bool Preview::admitsStrings() {
  ShapedType type;
  uint64_t isSplat = 0;
  if (failed(reader.readType(type)) || !read(isSplat) || !type.hasStaticShape())
    return false;
  for (uint64_t left = isSplat ? 1 : countElements(type); left != 0; --left)
    if (!skip())
      return false;
  return true;
}

bool Preview::admits(Attribute) {
  if (!skip())
    return false;
  switch (last) {
  case 0:  // ArrayAttr
  case 1:  // DictionaryAttr
  case 12: // FusedLoc
  case 13: // FusedLoc with metadata
    return skipList();
  case 5:  // SymbolRefAttr
  case 22: // FileLineColRange
    return skip() && skipList();
  case 8: // IntegerAttr
  case 9: // FloatAttr
    return admitsNumber();
  case 17:
    return admitsArray();
  case 18:
    return admitsElements();
  case 19:
    return admitsStrings();
  default:
    return true;
  }
}

bool Preview::admits(Type) {
  auto skipFlag = [&] {
    bool flag = false;
    return succeeded(reader.readBool(flag));
  };
  if (!skip())
    return false;
  switch (last) {
  case 0: // IntegerType: its width, then two bits of signedness
    if (skip() && last >> 2 > limits::integerBits)
      exceeded = Limit::IntegerBits;
    return !exceeded && (last & 3) != 3;
  case 2: // FunctionType
    return skipList() && skipList();
  case 15: // TupleType
    return skipList();
  case 10: // MemRefType
  case 13: // RankedTensorType
  case 19: // VectorType
    return skipShape();
  case 11: // MemRefType with a memory space
  case 14: // RankedTensorType with an encoding
    return skip() && skipShape();
  case 20: // VectorType with scalable axes
    return skipList(skipFlag) && skipShape();
  default:
    return true;
  }
}

//===----------------------------------------------------------------------===//
// After all are built
//===----------------------------------------------------------------------===//

namespace {
/// Bytecode shares attributes and types as aliases do. They are measured once
/// they are read, which takes no recursion, and before anything prints one.
class Measurer {
public:
  std::optional<Limit> run(ModuleOp module);

private:
  struct Extent {
    size_t parts = 1, depth = 1;
  };

  template <typename AttributeOrType>
  Extent measure(AttributeOrType element, size_t level = 1);

  DenseMap<const void *, Extent> known;
  std::optional<Limit> exceeded;
};
} // namespace

template <typename AttributeOrType>
Measurer::Extent Measurer::measure(AttributeOrType element, size_t level) {
  Extent extent = known.lookup(element.getAsOpaquePointer());
  if (level + extent.depth - 1 > limits::nesting)
    exceeded = Limit::Nesting;
  if (exceeded || known.contains(element.getAsOpaquePointer()))
    return extent;

  auto add = [&](auto part) {
    Extent own = measure(part, level + 1);
    extent.parts += own.parts;
    extent.depth = std::max(extent.depth, own.depth + 1);
  };
  element.walkImmediateSubElements(add, add);
  if constexpr (std::is_same_v<AttributeOrType, Attribute>)
    if (auto typed = dyn_cast<TypedAttr>(element))
      add(typed.getType());
  // A part takes several bytes to write out.
  if (extent.parts > limits::programBytes / 8)
    exceeded = Limit::ExpandedBytes;
  return known[element.getAsOpaquePointer()] = extent;
}

std::optional<Limit> Measurer::run(ModuleOp module) {
  auto measureValues = [&](ValueRange values) {
    for (Value value : values) {
      measure(value.getType());
      measure<Attribute>(value.getLoc());
    }
  };
  module.walk([&](Block *block) { measureValues(block->getArguments()); });
  module.walk([&](Operation *op) {
    measure<Attribute>(op->getLoc());
    measure<Attribute>(op->getRawDictionaryAttrs());
    if (Attribute properties = op->getPropertiesAsAttribute())
      measure(properties);
    measureValues(op->getResults());
  });
  return exceeded;
}

llvm::Error tenon::readBytecode(Compilation &compilation, StringRef bytes,
                                StringRef name) {
  if (llvm::Error error = screenBytecode(bytes, name))
    return error;

  std::optional<Limit> exceeded;
  // The reader would try for ever to finish an attribute that holds itself.
  int64_t attemptsLeft = 16 * std::ssize(bytes);
  auto preview = [&](DialectBytecodeReader &reader, StringRef dialect,
                     auto &entry) {
    return success(
        --attemptsLeft > 0 &&
        (dialect != "builtin" || Preview(reader, exceeded).admits(entry)));
  };
  ParserConfig config(&compilation.context, /*verifyAfterParse=*/false);
  config.getBytecodeReaderConfig().attachAttributeCallback(preview);
  config.getBytecodeReaderConfig().attachTypeCallback(preview);

  if (succeeded(compilation.parse(bytes, name, config)))
    exceeded = Measurer().run(*compilation.module);
  else
    emitError(
        FileLineColLoc::get(&compilation.context, name, 0, 0),
        "the bytecode is damaged, or has what Tenon's MLIR does not know; "
        "if a newer MLIR than 22 wrote it, save the program as text");
  if (exceeded)
    return makeError(ErrorKind::Unsupported,
                     name + ": " + describeExcess(*exceeded));
  if (!compilation.module)
    return compilation.fail(ErrorKind::InvalidProgram);
  return llvm::Error::success();
}
