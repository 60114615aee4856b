//===- Gil.h - Gives up the GIL, and takes it back --------------*- C++ -*-===//
//
// Once the interpreter is exiting, Python before 3.14 ends any other thread
// that asks for the GIL, with pthread_exit. That would run destructors without
// the GIL, and abort at the first noexcept frame. So such a thread sleeps here
// until the process ends, as it does in later Pythons.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PYTHON_NATIVE_GIL_H
#define TENON_PYTHON_NATIVE_GIL_H

#include <nanobind/nanobind.h>

#include <cxxabi.h>
#include <unistd.h>

namespace tenon::python {

[[noreturn]] inline void sleepForEver() {
  while (true)
    pause();
}

/// Calls a function that may ask for the GIL, as any Python code may.
auto enterPython(const auto &function, const auto &...arguments) try {
  return function(arguments...);
} catch (abi::__forced_unwind &) {
  sleepForEver();
}

/// Gives up the GIL for as long as it lives.
class Unlocked {
public:
  Unlocked() : state(PyEval_SaveThread()) {}
  ~Unlocked() { enterPython(PyEval_RestoreThread, state); }
  Unlocked(const Unlocked &) = delete;
  Unlocked &operator=(const Unlocked &) = delete;

private:
  PyThreadState *state;
};

/// Takes it back, for a callback on the thread that gave it up.
class Relocked {
public:
  Relocked() {
    PyThreadState *state = PyGILState_GetThisThreadState();
    if (!state) // The interpreter is gone.
      sleepForEver();
    enterPython(PyEval_RestoreThread, state);
  }
  ~Relocked() { PyEval_SaveThread(); }
  Relocked(const Relocked &) = delete;
  Relocked &operator=(const Relocked &) = delete;
};

/// For such a callback: runs the handlers of pending signals. If one raises,
/// that exception stays set.
inline bool isInterrupted() {
  Relocked locked;
  return PyErr_Occurred() || PyErr_CheckSignals() != 0;
}

} // namespace tenon::python

#endif // TENON_PYTHON_NATIVE_GIL_H
