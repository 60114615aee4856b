//===- ScreenBytecode.cpp - Applies the limits to MLIR bytecode -----------===//
//
// This follows https://mlir.llvm.org/docs/BytecodeFormat for as far as MLIR's
// reader believes a count or an index that it has not checked.
//
//===----------------------------------------------------------------------===//

#include "Input/Screen.h"

#include "tenon/Plan/Error.h"
#include "tenon/Plan/Limits.h"

#include "mlir/Bytecode/Encoding.h"
#include "llvm/ADT/Sequence.h"

#include <array>
#include <bit>
#include <cstring>
#include <vector>

using namespace tenon;
using namespace mlir::bytecode;
using llvm::formatv;
using llvm::StringRef;

namespace {

/// Ends the scan. It never leaves this file.
struct Refusal {
  ErrorKind kind;
  std::string why;
};

void require(bool isSound) {
  if (!isSound)
    throw Refusal{ErrorKind::InvalidProgram,
                  "the bytecode is cut short or damaged"};
}

void require(bool isWithin, Limit limit) {
  if (!isWithin)
    throw Refusal{ErrorKind::Unsupported, describeExcess(limit)};
}

/// The unread bytes of a file or section.
class Cursor {
public:
  Cursor() = default;
  Cursor(StringRef bytes, const char *file) : bytes(bytes), file(file) {}

  StringRef getRest() const { return bytes; }

  StringRef read(uint64_t size) {
    require(size <= bytes.size());
    return std::exchange(bytes, bytes.drop_front(size)).take_front(size);
  }

  uint8_t readByte() { return read(1).front(); }

  /// The trailing zeros of the first byte say how many more follow.
  uint64_t readNumber() {
    uint8_t first = readByte();
    int more = std::countr_zero(first);
    uint64_t high = 0;
    std::memcpy(&high, read(more).data(), more);
    return more == 8 ? high : (high << 8 | first) >> (more + 1);
  }

  std::pair<uint64_t, bool> readFlagged() {
    uint64_t number = readNumber();
    return {number >> 1, (number & 1) != 0};
  }

  /// The length of a list, whose every entry takes at least a byte.
  uint64_t readCount() {
    uint64_t count = readNumber();
    require(count <= bytes.size());
    return count;
  }

  void skipNumbers(uint64_t count) {
    while (count-- != 0)
      readNumber();
  }

  std::pair<unsigned, Cursor> readSection() {
    uint8_t header = readByte();
    uint64_t size = readNumber();
    if (header & 0x80) {
      uint64_t alignment = readNumber();
      require(std::has_single_bit(alignment));
      read((file - bytes.begin()) & (alignment - 1));
    }
    return {header & 0x7F, Cursor(read(size), file)};
  }

private:
  StringRef bytes;
  const char *file = nullptr;
};

class BytecodeScreen {
public:
  void scanFile(Cursor file);

private:
  struct Value {
    uint64_t uses = 0;
    uint64_t highestOrdered = 0; ///< Plus 1: of the uses that an order names.
  };
  /// The values of a region are `values[next, end)`, in order of definition.
  struct Region {
    std::vector<Value> &values;
    size_t next, end;

    void define(uint64_t count) {
      next += count;
      require(next <= end);
    }
  };

  void scanStrings(Cursor strings);
  void scanDialects(Cursor dialects);
  void scanAttributes(Cursor offsets, Cursor entries);
  void scanUseOrders(Cursor &ir, Region &region, uint64_t defined);
  void scanOp(Cursor &ir, Region &region, size_t depth);
  void scanBlock(Cursor &ir, Region &region, size_t depth);
  void scanRegion(Cursor &ir, std::vector<Value> &values, size_t depth);

  uint64_t version = 0;
  size_t ops = 0;
  /// What the rest of the file has room to define.
  uint64_t blocksAndValues = 0;
};

} // namespace

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

void BytecodeScreen::scanStrings(Cursor strings) {
  // Each size includes a terminator.
  for (uint64_t count = strings.readCount(); count != 0; --count)
    require(strings.readCount() != 0);
}

void BytecodeScreen::scanDialects(Cursor dialects) {
  for (uint64_t count = dialects.readCount(); count != 0; --count)
    if (dialects.readFlagged().second && version >= kDialectVersioning)
      dialects.readSection();
  if (version >= kElideUnknownBlockArgLocation)
    dialects.readCount();
}

void BytecodeScreen::scanAttributes(Cursor offsets, Cursor entries) {
  std::array attributesAndTypes = {offsets.readCount(), offsets.readCount()};
  for (uint64_t left : attributesAndTypes) {
    while (left != 0) {
      offsets.readNumber(); // The dialect of a group.
      uint64_t count = offsets.readNumber();
      require(count <= left);
      for (left -= count; count != 0; --count) {
        auto [size, isBinary] = offsets.readFlagged();
        StringRef entry = entries.read(size);
        if (isBinary)
          continue;
        if (llvm::Error error = screenText(entry, "attribute"))
          throw Refusal{ErrorKind::Unsupported, toString(std::move(error))};
      }
    }
  }
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// For the last values that `region` has `defined`.
void BytecodeScreen::scanUseOrders(Cursor &ir, Region &region,
                                   uint64_t defined) {
  for (uint64_t count = defined > 1 ? ir.readCount() : 1; count != 0; --count) {
    uint64_t index = defined > 1 ? ir.readNumber() : 0;
    require(index < defined);
    Value &value = region.values[region.next - defined + index];
    for (uint64_t length = ir.readFlagged().first; length != 0; --length) {
      uint64_t use = ir.readNumber();
      require(use < limits::programBytes);
      value.highestOrdered = std::max(value.highestOrdered, use + 1);
    }
  }
}

void BytecodeScreen::scanOp(Cursor &ir, Region &region, size_t depth) {
  using namespace OpEncodingMask;
  require(++ops <= limits::ops, Limit::Ops);
  ir.readNumber(); // The name.
  uint8_t parts = ir.readByte();
  auto readLength = [&](uint8_t part) {
    return parts & part ? ir.readCount() : 0;
  };
  // The location comes first.
  ir.skipNumbers(1 +
                 std::popcount(0U + (parts & (kHasAttrs | kHasProperties))));

  uint64_t results = readLength(kHasResults);
  ir.skipNumbers(results);
  region.define(results);
  for (uint64_t count = readLength(kHasOperands); count != 0; --count) {
    uint64_t operand = ir.readNumber();
    require(operand < region.values.size());
    ++region.values[operand].uses;
  }
  ir.skipNumbers(readLength(kHasSuccessors));
  if (version >= kUseListOrdering && (parts & kHasUseListOrders))
    scanUseOrders(ir, region, results);
  if (!(parts & kHasInlineRegions))
    return;

  auto [regions, isIsolated] = ir.readFlagged();
  bool hasSection = isIsolated && regions != 0 && version >= kLazyLoading;
  Cursor section = hasSection ? ir.readSection().second : Cursor();
  std::vector<Value> own;
  for (; regions != 0; --regions)
    scanRegion(hasSection ? section : ir, isIsolated ? own : region.values,
               depth + 1);
}

void BytecodeScreen::scanBlock(Cursor &ir, Region &region, size_t depth) {
  auto [count, hasArguments] = ir.readFlagged();
  if (hasArguments) {
    uint64_t arguments = ir.readCount();
    region.define(arguments);
    for (uint64_t left = arguments; left != 0; --left)
      if (ir.readFlagged().second || version < kElideUnknownBlockArgLocation)
        ir.readNumber(); // A location after the type.
    if (version >= kUseListOrdering && ir.readByte() != 0)
      scanUseOrders(ir, region, arguments);
  }
  for (; count != 0; --count)
    scanOp(ir, region, depth);
}

void BytecodeScreen::scanRegion(Cursor &ir, std::vector<Value> &values,
                                size_t depth) {
  require(depth <= limits::nesting, Limit::Nesting);
  uint64_t blocks = ir.readCount();
  if (blocks == 0)
    return;
  uint64_t count = ir.readCount();
  require(blocks + count <= blocksAndValues);
  blocksAndValues -= blocks + count;

  size_t first = values.size();
  Region region = {values, first, first + count};
  values.resize(region.end);
  for (; blocks != 0; --blocks)
    scanBlock(ir, region, depth);
  require(region.next == region.end);
  for (size_t index : llvm::seq(first, region.end))
    require(values[index].highestOrdered <= values[index].uses);
  values.resize(first);
}

//===----------------------------------------------------------------------===//
// The file
//===----------------------------------------------------------------------===//

void BytecodeScreen::scanFile(Cursor file) {
  blocksAndValues = file.getRest().size();
  file.read(4); // The magic number.
  version = file.readNumber();
  if (version > kVersion)
    throw Refusal{ErrorKind::Unsupported,
                  formatv("the bytecode has version {0}, but Tenon reads up to "
                          "{1}; save the program as text",
                          version, uint64_t{kVersion})};
  while (file.readByte() != 0) // The producer's name.
    continue;

  std::array<Cursor, Section::kNumSections> sections;
  while (!file.getRest().empty()) {
    auto [id, section] = file.readSection();
    require(id < sections.size());
    sections[id] = section;
  }
  scanStrings(sections[Section::kString]);
  scanDialects(sections[Section::kDialect]);
  scanAttributes(sections[Section::kAttrTypeOffset],
                 sections[Section::kAttrType]);
  if (!sections[Section::kProperties].getRest().empty())
    sections[Section::kProperties].readCount();

  std::vector<Value> none;
  Region top = {none, 0, 0};
  scanBlock(sections[Section::kIR], top, 0);
}

llvm::Error tenon::screenBytecode(StringRef bytes, StringRef name) try {
  BytecodeScreen().scanFile({bytes, bytes.begin()});
  return llvm::Error::success();
} catch (const Refusal &refusal) {
  return makeError(refusal.kind, name + ": " + refusal.why);
}
