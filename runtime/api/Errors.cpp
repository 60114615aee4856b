//===- Errors.cpp - The C API's errors ------------------------------------===//

#include "Handles.h"

#include "tenon/Codegen/CompileFailure.h"

#include "llvm/Support/JSON.h"

#include <exception>
#include <new>

using namespace tenon;
using llvm::Error;

/// Reporting this must not allocate, so there is one, which is never released.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): a short string.
static tenon_error outOfMemory = {TENON_ERROR_OUT_OF_MEMORY, "out of memory"};

static tenon_error_code getCode(ErrorKind kind) {
  switch (kind) {
  case ErrorKind::InvalidProgram:
    return TENON_ERROR_INVALID_PROGRAM;
  case ErrorKind::InvalidArgument:
    return TENON_ERROR_INVALID_ARGUMENT;
  case ErrorKind::Unsupported:
    return TENON_ERROR_UNSUPPORTED;
  case ErrorKind::Device:
    return TENON_ERROR_DEVICE;
  case ErrorKind::NotCached:
    return TENON_ERROR_NOT_CACHED;
  case ErrorKind::Internal:
    break;
  }
  return TENON_ERROR_INTERNAL;
}

static tenon_error *wrapError(Error error) {
  if (!error)
    return nullptr;
  // Of several errors, the first is the cause.
  std::optional<ErrorKind> kind;
  std::string reproducer;
  std::string message = llvm::toString(llvm::handleErrors(
      std::move(error), [&](std::unique_ptr<Failure> failure) {
        kind = kind.value_or(failure->getKind());
        if (failure->isA(CompileFailure::classID()))
          reproducer = static_cast<CompileFailure &>(*failure).takeReproducer();
        return Error(std::move(failure));
      }));
  // A message may quote any bytes of the user's.
  if (!llvm::json::isUTF8(message))
    message = llvm::json::fixUTF8(message);
  return new tenon_error{getCode(kind.value_or(ErrorKind::Internal)),
                         std::move(message), std::move(reproducer)};
}

tenon_error *tenon::guard(llvm::function_ref<Error()> body) noexcept try {
  try {
    return wrapError(body());
  } catch (const std::bad_alloc &) {
    throw;
  } catch (const std::exception &exception) {
    return new tenon_error{TENON_ERROR_INTERNAL, exception.what()};
  }
} catch (const std::bad_alloc &) {
  return &outOfMemory;
}

tenon_error_code tenon_error_get_code(const tenon_error *error) {
  return error->code;
}

const char *tenon_error_get_message(const tenon_error *error) {
  return error->message.c_str();
}

const char *tenon_error_get_reproducer(const tenon_error *error) {
  return error->reproducer.empty() ? nullptr : error->reproducer.c_str();
}

void tenon_error_release(tenon_error *error) {
  if (error != &outOfMemory)
    delete error;
}
