//===- XlaCalls.h - Launches programs from XLA's executables ----*- C++ -*-===//
//
// Python checks a call while JAX traces it, and leaves a custom call whose one
// attribute names the program and describes its tensors. XLA later runs the
// handler on a thread of its own, without Python. The call's operands are the
// tensor inputs, and its results are the outputs and then the workspace.
//
// The attribute holds no address, so JAX may cache the executable on disk.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PYTHON_NATIVE_XLACALLS_H
#define TENON_PYTHON_NATIVE_XLACALLS_H

#include <nanobind/nanobind.h>

namespace tenon::python {

void bindXlaCalls(nanobind::module_ &module);

} // namespace tenon::python

#endif // TENON_PYTHON_NATIVE_XLACALLS_H
