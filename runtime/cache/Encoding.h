//===- Encoding.h - Plain data as bytes -------------------------*- C++ -*-===//
//
// A number is its bytes in memory, a sequence is its length and its elements,
// and a struct is its fields in order. Only the build that wrote them reads
// them back, so they carry no tags.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_CACHE_ENCODING_H
#define TENON_RUNTIME_CACHE_ENCODING_H

#include "cache/Entry.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>
#include <ranges>
#include <tuple>

namespace tenon::cache {

/// Defines `getFields`. A list that lacks a field does not compile, so no field
/// can be left out of a key or an entry.
#define TENON_FIELDS(Type, ...)                                                \
  template <typename T>                                                        \
    requires std::same_as<const T, const Type>                                 \
  auto getFields(T &object) {                                                  \
    auto &[__VA_ARGS__] = object;                                              \
    return std::tie(__VA_ARGS__);                                              \
  }

// What is compiled.
TENON_FIELDS(CompileOptions, schedule, wideIndex, trapsOnIndices, earlyLoads)
TENON_FIELDS(Specialization, sizes, inputs, results)
TENON_FIELDS(Specialization::Layout, strides, alignment)
TENON_FIELDS(Symbol, id, min, max)
TENON_FIELDS(Target, arch, backend, subgroupSize, computeUnits, threadsPerUnit,
             sharedBytes, cacheBytes, speed, vectorBytes, cacheLineBytes,
             maxBlockThreads, sharedDisplacesCache, hasDependentLaunch,
             maxClusterBlocks, matrixUnit, hasAsyncCopy, hasMatrixLoads,
             hasWarpgroups, float8, stopsAtAssembly)
TENON_FIELDS(Speed, gigabytesPerSecond, gigaflops, matrixGigaflops,
             doubleGigaflops, doubleMatrixGigaflops)

// What comes of it.
TENON_FIELDS(Binary, entry, image)
TENON_FIELDS(Tuning, kernel, schedule)
TENON_FIELDS(Recipe, exprs, buffers, launches, rewrites, declined, inPlace)
TENON_FIELDS(InPlace, result, input)
TENON_FIELDS(ExprTable::Node, op, lhs, rhs, payload)
TENON_FIELDS(WorkspaceBuffer, bytes, lifetime)
TENON_FIELDS(Lifetime, first, last)
TENON_FIELDS(KernelLaunch, binary, arguments, tensorMaps, grid, threads,
             sharedBytes, mailboxBytes, schedule, bytesMoved, flops)
TENON_FIELDS(KernelArgument, kind, index, value)
TENON_FIELDS(TensorMap, argument, elementBytes, offsetBytes, sizes, strideBytes,
             box, roundsToTF32)

#undef TENON_FIELDS

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

class Writer {
public:
  template <typename... Values>
  static std::string encode(const Values &...values) {
    Writer writer;
    (writer.write(values), ...);
    return std::move(writer.bytes);
  }

private:
  template <typename T>
  void write(const T &value) {
    if constexpr (Number<T>) {
      bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
    } else if constexpr (std::ranges::range<T>) {
      write(uint64_t{std::size(value)});
      for (const auto &element : value)
        write(element);
    } else {
      std::apply([&](auto &...fields) { (write(fields), ...); },
                 getFields(value));
    }
  }

  void write(const std::string &text) {
    write(uint64_t{text.size()});
    bytes += text;
  }

  void write(const Size &size) {
    write(size.getFactor());
    write(size.getSymbols());
  }

  void write(const ExprTable &table) { write(table.getNodes()); }

  /// Recipes share binaries, so each is stored apart.
  void write(const std::shared_ptr<const Binary> &) {}

  std::string bytes;
};

/// Takes any bytes, and allocates in proportion to their number.
class Reader {
public:
  /// Whether `bytes` hold exactly the values.
  template <typename... Values>
  static bool decode(llvm::StringRef bytes, Values &...values) {
    Reader reader(bytes);
    return (reader.read(values) && ...) && reader.rest.empty();
  }

private:
  explicit Reader(llvm::StringRef bytes) : rest(bytes) {}

  bool take(void *to, size_t size) {
    if (rest.size() < size)
      return false;
    std::memcpy(to, rest.data(), size);
    rest = rest.drop_front(size);
    return true;
  }

  template <typename T>
  bool read(T &value) {
    if constexpr (Number<T>)
      return take(&value, sizeof value);
    else
      return std::apply([&](auto &...fields) { return (read(fields) && ...); },
                        getFields(value));
  }

  bool read(bool &flag) {
    uint8_t byte = 0;
    bool isRead = read(byte) && byte <= 1;
    flag = byte == 1;
    return isRead;
  }

  template <typename T>
  bool read(std::vector<T> &elements) {
    uint64_t size = 0;
    bool isRead = read(size);
    while (isRead && elements.size() < size)
      isRead = read(elements.emplace_back());
    return isRead;
  }

  template <typename T, size_t N>
  bool read(std::array<T, N> &elements) {
    uint64_t size = 0;
    return read(size) && size == N &&
           llvm::all_of(elements, [&](T &element) { return read(element); });
  }

  bool read(std::string &text) {
    uint64_t size = 0;
    if (!read(size) || size > rest.size())
      return false;
    text.resize(size);
    return take(text.data(), size);
  }

  bool read(ExprTable &table) {
    std::vector<ExprTable::Node> nodes;
    bool isRead = read(nodes);
    table = ExprTable(std::move(nodes));
    return isRead;
  }

  bool read(std::shared_ptr<const Binary> &) { return true; }

  llvm::StringRef rest;
};

} // namespace tenon::cache

#endif // TENON_RUNTIME_CACHE_ENCODING_H
