//===- WarmCalls.h - Repeats calls that Python has made once ----*- C++ -*-===//
//
// Python checks a call, plans it and runs it, and then has it remembered under
// its fingerprint: the arguments' types, devices, sizes, strides and alignment,
// and whatever else the checks looked at. A later call with that fingerprint
// would pass the same checks, so it only allocates, fills in its addresses and
// launches. Nothing is refused here. A call that is new or in any way odd goes
// to Python, which has all the rules and the messages. No plan is kept either,
// so the runtime's cache alone bounds and counts them.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PYTHON_NATIVE_WARMCALLS_H
#define TENON_PYTHON_NATIVE_WARMCALLS_H

#include <nanobind/nanobind.h>

namespace tenon::python {

void bindWarmCalls(nanobind::module_ &module);

} // namespace tenon::python

#endif // TENON_PYTHON_NATIVE_WARMCALLS_H
