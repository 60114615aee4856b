//===- Error.h - Errors that reach the user ---------------------*- C++ -*-===//

#ifndef TENON_PLAN_ERROR_H
#define TENON_PLAN_ERROR_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstdint>
#include <string>

namespace tenon {

/// Whose fault an error is. The C API reports it as a code.
enum class ErrorKind : uint8_t {
  InvalidProgram,  ///< The IR does not parse or verify.
  InvalidArgument, ///< The call's tensors or options are wrong.
  Unsupported,     ///< Valid, but outside what Tenon or this host can do.
  Device,          ///< The device is absent, or its driver failed.
  Internal,        ///< A fault in Tenon.
  NotCached,       ///< The call needs a compile, which the caller forbade.
};

/// The payload of every llvm::Error that Tenon makes.
class Failure : public llvm::ErrorInfo<Failure> {
public:
  static char ID; // NOLINT(readability-identifier-naming): ErrorInfo's name.

  Failure(ErrorKind kind, std::string text)
      : kind(kind), text(std::move(text)) {}

  ErrorKind getKind() const { return kind; }
  void log(llvm::raw_ostream &os) const override;
  std::error_code convertToErrorCode() const override;

private:
  ErrorKind kind;
  std::string text;
};

llvm::Error makeError(ErrorKind kind, const llvm::Twine &message);

/// A caller's mistake, with a message in the syntax of llvm::formatv.
template <typename... Values>
llvm::Error invalid(const char *format, Values &&...values) {
  return makeError(ErrorKind::InvalidArgument,
                   llvm::formatv(format, std::forward<Values>(values)...));
}

} // namespace tenon

#endif // TENON_PLAN_ERROR_H
