//===- XlaAbi.h - What Tenon uses of XLA's FFI ------------------*- C++ -*-===//
//
// Laid out like version 0.3 of xla/ffi/api/c_api.h, so that Tenon builds
// without JAX. A test compares the two. XLA only ever appends fields, so the
// structs that it fills end with the last that is needed.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PYTHON_NATIVE_XLAABI_H
#define TENON_PYTHON_NATIVE_XLAABI_H

#include <cstddef>
#include <cstdint>

namespace tenon::python::xla {

constexpr int32_t majorVersion = 0, minorVersion = 3;
constexpr int32_t metadataExtension = 1;
constexpr int32_t failedPrecondition = 9;
constexpr uint32_t commandBufferCompatible = 1;

struct Context;
struct Error;

struct Version {
  size_t size = sizeof(Version);
  void *extension = nullptr;
  int32_t major = majorVersion, minor = minorVersion;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

struct Extension {
  size_t size;
  int32_t type;
  Extension *next;
  Metadata *metadata; ///< Only in a `metadataExtension`.
};

struct NewError {
  size_t size = offsetof(NewError, code) + sizeof code;
  void *extension = nullptr;
  const char *message;
  int32_t code;
};

/// Asks for something about the execution.
template <typename Answer>
struct Query {
  size_t size = offsetof(Query, answer) + sizeof answer;
  void *extension = nullptr;
  Context *context;
  Answer answer = {};
};

struct Api {
  size_t size;
  void *extension;
  Version version;
  void *internal;
  Error *(*createError)(NewError *);
  void *unusedBeforeStream[3];
  Error *(*getStream)(Query<void *> *);
  void *unusedBeforeOrdinal[12];
  Error *(*getOrdinal)(Query<int32_t> *);
};

struct Buffer {
  size_t size;
  void *extension;
  int32_t dtype;
  void *data;
  int64_t rank;
  int64_t *shape;
};

struct Buffers {
  size_t size;
  void *extension;
  int64_t count;
  int32_t *types;
  Buffer **items;
};

struct Array {
  int32_t dtype;
  size_t count;
  void *data;
};

struct Attributes {
  size_t size;
  void *extension;
  int64_t count;
  int32_t *types;
  void *names;
  Array **items;
};

struct CallFrame {
  size_t size;
  Extension *extension;
  const Api *api;
  Context *context;
  int32_t stage;
  Buffers arguments, results;
  Attributes attributes;
};

} // namespace tenon::python::xla

#endif // TENON_PYTHON_NATIVE_XLAABI_H
