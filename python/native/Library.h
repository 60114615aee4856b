//===- Library.h - Reads an array library's arrays quickly ------*- C++ -*-===//
//
// This code knows no library and judges no array. The Python package says which
// facts its checks depend on, and they are only collected here.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PYTHON_NATIVE_LIBRARY_H
#define TENON_PYTHON_NATIVE_LIBRARY_H

#include "tenon/tenon.h"

#include <nanobind/nanobind.h>

#include <string_view>
#include <vector>

namespace tenon::python {

/// All that is known about a call's arguments, as the key of a table.
class Fingerprint {
public:
  Fingerprint() { words.reserve(typicalWords); }

  void add(int64_t word) { words.push_back(word); }
  /// An int, or a tuple of facts.
  void addFact(nanobind::handle fact);

  bool operator==(const Fingerprint &) const = default;

  struct Hash {
    size_t operator()(const Fingerprint &key) const {
      return std::hash<std::string_view>()(
          {reinterpret_cast<const char *>(key.words.data()),
           key.words.size() * sizeof(int64_t)});
    }
  };

private:
  static constexpr size_t typicalWords = 64;
  std::vector<int64_t> words;
};

struct ExchangeTable;

/// The fields are described at `add_library` in tenon/_native.pyi.
struct Library {
  std::vector<nanobind::object> types;
  const ExchangeTable *exchange; ///< Or null.
  nanobind::object address;
  std::vector<nanobind::object> facts, modes;
  nanobind::object markWritten;

  /// The library that has the exact type of `array`, or null.
  static const Library *find(nanobind::handle array);

  void *getAddress(nanobind::handle array) const;
  /// Adds the facts about `array`, and returns its address.
  void *describe(nanobind::handle array, Fingerprint &fingerprint) const;
  void describeModes(Fingerprint &fingerprint) const;
  /// Needs `exchange`.
  void *getCurrentStream(tenon_location location) const;
};

void bindLibrary(nanobind::module_ &module);

} // namespace tenon::python

#endif // TENON_PYTHON_NATIVE_LIBRARY_H
