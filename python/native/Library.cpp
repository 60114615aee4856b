//===- Library.cpp - Reads an array library's arrays quickly --------------===//

#include "Library.h"

#include "Gil.h"

#include <nanobind/stl/vector.h>

#include <bit>
#include <forward_list>

namespace nb = nanobind;
using namespace nb::literals;
using namespace tenon::python;

/// Laid out like DLPack's DLPackExchangeAPI. Its functions return 0, or else
/// set a Python exception.
struct tenon::python::ExchangeTable {
  uint32_t major, minor;
  const ExchangeTable *previous;
  void *allocate, *exportOwned, *importOwned;
  /// Borrows the array's own sizes and strides. May be null.
  int (*view)(void *array, tenon_tensor *tensor);
  int (*getCurrentStream)(int32_t deviceType, int32_t deviceId, void **stream);
};

/// Never destroyed, since that would need an interpreter.
static std::forward_list<Library> &getLibraries() {
  static auto *libraries = new std::forward_list<Library>;
  return *libraries;
}

void Fingerprint::addFact(nb::handle fact) {
  if (PyBool_Check(fact.ptr()))
    return add(fact.ptr() == Py_True);
  if (!nb::isinstance<nb::tuple>(fact))
    return add(nb::cast<int64_t>(fact));
  auto parts = nb::borrow<nb::tuple>(fact);
  add(parts.size());
  for (nb::handle part : parts)
    addFact(part);
}

const Library *Library::find(nb::handle array) {
  for (const Library &library : getLibraries())
    for (nb::handle type : library.types)
      if (type.is(array.type()))
        return &library;
  return nullptr;
}

static tenon_tensor view(const ExchangeTable &exchange, nb::handle array) {
  tenon_tensor tensor;
  if (exchange.view(array.ptr(), &tensor) != 0)
    throw nb::python_error();
  return tensor;
}

static void *getFirstElement(const tenon_tensor &tensor) {
  return reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(tensor.data) +
                                  tensor.byte_offset);
}

void *Library::getAddress(nb::handle array) const {
  if (exchange)
    return getFirstElement(view(*exchange, array));
  return reinterpret_cast<void *>(
      nb::cast<uintptr_t>(enterPython(address, array)));
}

void *Library::describe(nb::handle array, Fingerprint &fingerprint) const {
  for (nb::handle fact : facts)
    fingerprint.addFact(enterPython(fact, array));
  if (!exchange)
    return getAddress(array);

  tenon_tensor tensor = view(*exchange, array);
  fingerprint.add(std::bit_cast<int64_t>(tensor.location));
  fingerprint.add(std::bit_cast<int32_t>(tensor.dtype));
  fingerprint.add(tensor.ndim);
  for (int32_t axis = 0; axis < tensor.ndim; ++axis) {
    fingerprint.add(tensor.shape[axis]);
    fingerprint.add(tensor.strides[axis]);
  }
  return getFirstElement(tensor);
}

void Library::describeModes(Fingerprint &fingerprint) const {
  for (nb::handle mode : modes)
    fingerprint.addFact(enterPython(mode));
}

void *Library::getCurrentStream(tenon_location location) const {
  void *stream = nullptr;
  if (exchange->getCurrentStream(location.type, location.id, &stream) != 0)
    throw nb::python_error();
  return stream;
}

/// The table of version 1 in the chain that `capsule` starts, or null.
static const ExchangeTable *findTable(nb::handle capsule) {
  constexpr const char *name = "dlpack_exchange_api";
  if (!PyCapsule_IsValid(capsule.ptr(), name))
    return nullptr;
  const auto *table = static_cast<const ExchangeTable *>(
      PyCapsule_GetPointer(capsule.ptr(), name));
  while (table && table->major != 1)
    table = table->previous;
  return table && table->view ? table : nullptr;
}

static void addLibrary(std::vector<nb::object> types, nb::handle exchange,
                       nb::object address, std::vector<nb::object> facts,
                       std::vector<nb::object> modes, nb::object markWritten) {
  const ExchangeTable *table = findTable(exchange);
  if (table || !address.is_none())
    getLibraries().push_front({std::move(types), table, std::move(address),
                               std::move(facts), std::move(modes),
                               std::move(markWritten)});
}

void tenon::python::bindLibrary(nb::module_ &module) {
  module.def("add_library", addLibrary, "types"_a, "exchange"_a = nb::none(),
             "address"_a = nb::none(), "facts"_a = nb::tuple(),
             "modes"_a = nb::tuple(), "mark_written"_a = nb::none());
}
