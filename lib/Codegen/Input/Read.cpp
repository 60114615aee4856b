//===- Read.cpp - Reads a user's text or bytecode -------------------------===//

#include "Input/Read.h"

#include "Input/Screen.h"
#include "tenon/Plan/Limits.h"
#include "tenon/Transforms/FrontEnds.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;
using namespace tenon;
using llvm::Error;

/// Ends a message about the op `name`.
static std::string advise(StringRef name) {
  StringRef wayOut = suggestWayOut(name);
  return wayOut.empty() ? "" : ": " + wayOut.str();
}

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
  if (succeeded(compilation.parse(text, name, config)))
    return Error::success();
  std::string why = toString(compilation.fail(ErrorKind::InvalidProgram));
  StringRef unknown = StringRef(why).split("not found for custom op '").second;
  return makeError(ErrorKind::InvalidProgram,
                   StringRef(why).rtrim() + advise(unknown.split('\'').first));
}

/// Refuses unknown ops, and the mistakes on which MLIR 22's verifiers crash.
/// Nothing about `op` can be assumed yet.
static LogicalResult checkBeforeVerifier(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (!op->isRegistered() && !isLeftByStableHLO(name))
    return op->emitError() << "unsupported op '" << name << "'" << advise(name);

  auto isEmptyList = [](Attribute entry) {
    return isa<ArrayAttr>(entry) && cast<ArrayAttr>(entry).empty();
  };
  if (auto groups = op->getAttrOfType<ArrayAttr>("reassociation"))
    if (llvm::any_of(groups, isEmptyList))
      return op->emitOpError("has an empty group of axes");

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

/// MLIR 22's verifier does not see that each dynamic entry has an operand.
static WalkResult checkPadding(tensor::PadOp op) {
  auto check = [&](StringRef name, ArrayRef<int64_t> entries,
                   ValueRange values) {
    return succeeded(verifyListOfOperandsOrIntegers(
        op, name, op.getSourceType().getRank(), entries, values));
  };
  return success(check("low", op.getStaticLow(), op.getLow()) &&
                 check("high", op.getStaticHigh(), op.getHigh()));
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

  WalkResult walk = compilation.module->walk<WalkOrder::PreOrder>(
      [](Operation *op) { return WalkResult(checkBeforeVerifier(op)); });
  if (walk.wasInterrupted() || failed(verify(*compilation.module)) ||
      compilation.module->walk(checkPadding).wasInterrupted())
    return compilation.fail(ErrorKind::InvalidProgram);
  return Error::success();
}
