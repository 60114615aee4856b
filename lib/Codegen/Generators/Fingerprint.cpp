//===- Fingerprint.cpp - Tells kernels apart within a context -------------===//

#include "Generators/Fingerprint.h"

#include "llvm/Support/BLAKE3.h"

#include <bit>

using namespace mlir;
using namespace tenon;

Fingerprint tenon::getFingerprint(KernelOp kernel) {
  // A context has each name, attribute and type once, at a fixed address.
  SmallVector<uintptr_t, 256> words;
  auto addUnique = [&](auto handle) {
    words.push_back(std::bit_cast<uintptr_t>(handle.getAsOpaquePointer()));
  };
  DenseMap<Value, uintptr_t> numbers;
  auto define = [&](ValueRange values) {
    words.push_back(values.size());
    for (Value value : values) {
      numbers.try_emplace(value, numbers.size());
      addUnique(value.getType());
    }
  };

  addUnique(kernel->getParentOp()->getDiscardableAttrDictionary());
  addUnique(kernel->getAttrDictionary());
  define(kernel.getBody().getArguments());
  for (Operation &op : kernel.getBody().front()) {
    assert(op.getNumRegions() == 0 && "a kernel's ops have no regions");
    addUnique(op.getName());
    addUnique(op.getAttrDictionary());
    words.push_back(op.getNumOperands());
    for (Value operand : op.getOperands())
      words.push_back(numbers.at(operand));
    define(op.getResults());
  }
  auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(
      llvm::BLAKE3::hash<16>({reinterpret_cast<const uint8_t *>(words.data()),
                              words.size_in_bytes()}));
  return {low, high};
}
