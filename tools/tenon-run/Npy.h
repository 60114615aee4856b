//===- Npy.h - NumPy's file format ------------------------------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_RUN_NPY_H
#define TENON_TOOLS_TENON_RUN_NPY_H

#include "Array.h"

namespace tenon::run {

/// Decodes the contents of a .npy file. Fortran order becomes strides, and the
/// two-byte void type is bf16. The one-byte one does not say which 8-bit float
/// it is, so that must be `expected`.
llvm::Expected<Array> decodeNpy(llvm::StringRef file, tenon_dtype expected);

/// What precedes the bytes of a row-major `array` in a .npy file.
std::string encodeNpyHeader(const Array &array);

} // namespace tenon::run

#endif // TENON_TOOLS_TENON_RUN_NPY_H
