//===- Parameters.h - Checks what a C function is given ---------*- C++ -*-===//

#ifndef TENON_RUNTIME_API_PARAMETERS_H
#define TENON_RUNTIME_API_PARAMETERS_H

#include "Operands.h"

#include "tenon/Plan/Error.h"

#include <cstring>

namespace tenon {

/// Fails, naming the first parameter that is null but must not be.
inline llvm::Error
require(std::initializer_list<std::pair<const char *, bool>> parameters) {
  for (auto [name, isGiven] : parameters)
    if (!isGiven)
      return invalid("'{0}' is null", name);
  return llvm::Error::success();
}

/// `subject` ends in a verb: "the options have".
template <typename Struct>
llvm::Error checkStructSize(const Struct &given, const char *subject) {
  if (given.struct_size != sizeof(Struct))
    return invalid("{0} a struct_size of {1}, but this release of Tenon "
                   "expects {2}",
                   subject, given.struct_size, sizeof(Struct));
  return llvm::Error::success();
}

/// A caller that knows only the first `firstSize` bytes gets defaults for the
/// rest.
template <typename Options>
llvm::Expected<Options> readOptions(const Options *options,
                                    size_t firstSize = sizeof(Options)) {
  Options given{};
  if (!options)
    return given;
  if (options->struct_size == firstSize) {
    std::memcpy(&given, options, firstSize);
    return given;
  }
  if (llvm::Error error = checkStructSize(*options, "the options have"))
    return error;
  return *options;
}

inline llvm::Expected<Tensors> readTensors(const tenon_tensor *inputs,
                                           size_t inputCount,
                                           const tenon_tensor *outputs,
                                           size_t outputCount) {
  if (llvm::Error error = require({{"inputs", inputs || inputCount == 0},
                                   {"outputs", outputs || outputCount == 0}}))
    return error;
  return Tensors{{inputs, inputCount}, {outputs, outputCount}};
}

} // namespace tenon

#endif // TENON_RUNTIME_API_PARAMETERS_H
