//===- Read.cpp - Reads a user's text or bytecode -------------------------===//

#include "Input/Read.h"

#include "Input/Screen.h"
#include "tenon/Plan/Limits.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;
using namespace tenon;
using llvm::Error;

static Error readText(Compilation &compilation, StringRef text,
                      StringRef name) {
  // On Windows, editors write a byte-order mark, and PowerShell's `>` UTF-16.
  std::string converted;
  ArrayRef<char> bytes(text.data(), text.size());
  if (llvm::hasUTF16ByteOrderMark(bytes)) {
    if (!llvm::convertUTF16ToUTF8String(bytes, converted))
      return makeError(ErrorKind::InvalidProgram,
                       name + ": the text is not valid UTF-16");
    text = converted;
  }
  text.consume_front("\xEF\xBB\xBF");
  if (text.take_front(2).contains('\0'))
    return makeError(ErrorKind::InvalidProgram,
                     name + ": the text is neither UTF-8 nor UTF-16 with a "
                            "byte-order mark");

  if (Error error = screenText(text, name))
    return error;
  ParserConfig config(&compilation.context, /*verifyAfterParse=*/false);
  if (failed(compilation.parse(text, name, config)))
    return compilation.fail(ErrorKind::InvalidProgram);
  return Error::success();
}

/// Refuses unknown ops, and the mistakes on which MLIR 22's verifiers crash.
/// Nothing about `op` can be assumed yet.
static LogicalResult checkBeforeVerifier(Operation *op) {
  if (!op->isRegistered())
    return op->emitError() << "unsupported op '" << op->getName() << "'";

  auto isEmptyList = [](Attribute entry) {
    return isa<ArrayAttr>(entry) && cast<ArrayAttr>(entry).empty();
  };
  if (auto groups = op->getAttrOfType<ArrayAttr>("reassociation"))
    if (llvm::any_of(groups, isEmptyList))
      return op->emitOpError("has an empty group of axes");

  StringRef name = op->getName().getStringRef();
  if (auto axis = op->getAttrOfType<IntegerAttr>("dim");
      axis && name == "tensor.concat" && axis.getValue().isNegative())
    return op->emitOpError("has a negative axis");

  auto hasAxes = [](Attribute entry) {
    auto map = dyn_cast<AffineMapAttr>(entry);
    return map && map.getValue().getNumResults() != 0;
  };
  if (auto maps = op->getAttrOfType<ArrayAttr>("indexing_maps");
      maps && name.ends_with("matmul") &&
      (maps.size() != 3 || !llvm::all_of(maps, hasAxes)))
    return op->emitOpError("needs three indexing maps, each with a result");
  return success();
}

Error tenon::readSource(Compilation &compilation, StringRef source,
                        StringRef name) {
  if (source.size() > limits::programBytes)
    return makeError(ErrorKind::Unsupported,
                     name + ": " + describeExcess(Limit::Bytes));
  auto *read =
      isBytecode(llvm::MemoryBufferRef(source, name)) ? readBytecode : readText;
  if (Error error = read(compilation, source, name))
    return error;

  WalkResult walk = compilation.module->walk(
      [](Operation *op) { return WalkResult(checkBeforeVerifier(op)); });
  if (walk.wasInterrupted() || failed(verify(*compilation.module)))
    return compilation.fail(ErrorKind::InvalidProgram);
  return Error::success();
}
