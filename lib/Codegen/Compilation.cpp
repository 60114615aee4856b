//===- Compilation.cpp - A context with one module ------------------------===//

#include "Compilation.h"

#include "TargetPass.h"

#include "tenon/Transforms/Passes.h"

#include "mlir/IR/Remarks.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace tenon;

std::string tenon::describe(Location loc, StringRef message) {
  auto at = loc->findInstanceOf<FileLineColLoc>();
  if (!at)
    return message.str();
  std::string place = at.getFilename().str();
  if (!llvm::json::isUTF8(place))
    place = llvm::json::fixUTF8(place);
  // Line 0 stands for the whole file.
  if (at.getLine() != 0)
    place += llvm::formatv(":{0}:{1}", at.getLine(), at.getColumn());
  return place + ": " + message.str();
}

namespace {
class RemarkLog : public remark::detail::MLIRRemarkStreamerBase {
public:
  RemarkLog(std::vector<std::string> &rewrites,
            std::vector<std::string> &declined)
      : rewrites(rewrites), declined(declined) {}

  void streamOptimizationRemark(const remark::detail::Remark &remark) override {
    const std::string &text = remark.getArgs().front().val;
    if (remark.getRemarkType() == llvm::remarks::Type::Missed)
      declined.push_back(describe(remark.getLocation(), text));
    else
      rewrites.push_back(remark.getRemarkName().str() + ": " + text);
  }

private:
  std::vector<std::string> &rewrites, &declined;
};
} // namespace

Compilation::Compilation()
    : context(MLIRContext::Threading::DISABLED),
      handler(&context, [this](Diagnostic &diagnostic) { log(diagnostic); }) {
  DialectRegistry registry;
  registerProgramDialects(registry);
  registerImportedDialects(registry);
  context.appendDialectRegistry(registry);
  // Exporters leave attributes of their own dialects on a program.
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  // This fails only if the streamer does.
  (void)remark::enableOptimizationRemarks(
      context, std::make_unique<RemarkLog>(rewrites, declined),
      std::make_unique<remark::RemarkEmittingPolicyAll>(),
      {.passed = "tenon", .missed = "tenon"});
}

LogicalResult Compilation::parse(StringRef source, StringRef name,
                                 const ParserConfig &config) {
  // Bytecode must lie as aligned as the weights in it, and text end in a null.
  auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      source.size(), name, llvm::Align(4096));
  if (!buffer)
    throw std::bad_alloc();
  llvm::copy(source, buffer->getBufferStart());
  sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
  module = parseSourceFile<ModuleOp>(sources, config);
  return success(bool(module));
}

void Compilation::clear() {
  module = nullptr;
  sources = llvm::SourceMgr();
  rewrites.clear();
  declined.clear();
  errors.clear();
  isUnsupported = false;
}

void Compilation::log(Diagnostic &diagnostic) {
  isUnsupported |= isAboutUnsupported(diagnostic);
  // A diagnostic may quote a whole constant.
  constexpr size_t maxErrors = 10, maxLength = 2000;
  if (diagnostic.getSeverity() != DiagnosticSeverity::Error ||
      errors.size() == maxErrors)
    return;
  std::string text = describe(diagnostic.getLocation(), diagnostic.str());
  if (text.size() > maxLength)
    text.replace(maxLength / 2, text.size() - maxLength, " ... ");
  errors.push_back(std::move(text));
}

llvm::Error Compilation::fail(ErrorKind kind) const {
  return makeError(isUnsupported ? ErrorKind::Unsupported : kind,
                   llvm::join(errors, "\n"));
}
