//===- Graphs.h - Objects that captured graphs hold -------------*- C++ -*-===//

#ifndef TENON_PYTHON_NATIVE_GRAPHS_H
#define TENON_PYTHON_NATIVE_GRAPHS_H

#include "Handles.h"

#include "tenon_internal.h"

#include <atomic>
#include <utility>

namespace tenon::python {

/// Has the graph that `stream` is being captured into, if any, hold `object`.
/// A graph may end on the driver's thread, which must not wait for the GIL, so
/// its objects are dropped by the next call of this.
inline void keepWithGraph(const Device &device, uintptr_t stream,
                          nanobind::object object) {
  struct Held {
    nanobind::object object;
    Held *next = nullptr;
  };
  static std::atomic<Held *> released = nullptr;
  auto release = [](void *opaque) {
    auto *held = static_cast<Held *>(opaque);
    while (!released.compare_exchange_weak(held->next, held))
      ;
  };
  call(tenon_internal_keep_with_graph, device, reinterpret_cast<void *>(stream),
       new Held{std::move(object)}, release);
  for (Held *held = released.exchange(nullptr); held;)
    delete std::exchange(held, held->next);
}

} // namespace tenon::python

#endif // TENON_PYTHON_NATIVE_GRAPHS_H
