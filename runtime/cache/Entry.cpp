//===- Entry.cpp - The bytes of an entry on disk --------------------------===//

#include "cache/Entry.h"

#include "cache/Encoding.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace tenon;
using namespace tenon::cache;
using llvm::StringRef;

constexpr llvm::StringLiteral header = "tenon 1\n";

static std::string getChecksum(const Key &key, StringRef contents) {
  llvm::BLAKE3 hasher;
  hasher.update(key);
  hasher.update(contents);
  return llvm::toStringRef(hasher.final()).str();
}

std::string cache::seal(const Key &key, StringRef contents) {
  return (header + getChecksum(key, contents) + contents).str();
}

llvm::Expected<StringRef> cache::unseal(const Key &key, StringRef entry) {
  if (!entry.consume_front(header))
    return llvm::createStringError("it is not in this release's format");
  StringRef contents = entry.substr(LLVM_BLAKE3_OUT_LEN);
  if (!entry.starts_with(getChecksum(key, contents)))
    return llvm::createStringError("its checksum is wrong");
  return contents;
}

static size_t countSymbols(const Specialization &specialization) {
  size_t count = 0;
  auto add = [&](llvm::ArrayRef<Size> sizes) {
    for (const Size &size : sizes)
      for (const Symbol &symbol : size.getSymbols())
        count = std::max<size_t>(count, symbol.id + 1);
  };
  add(specialization.sizes);
  for (const auto &layout : llvm::concat<const Specialization::Layout>(
           specialization.inputs, specialization.results))
    add(layout.strides);
  return count;
}

namespace {
/// Checks each number of a recipe that planning or launching indexes with.
struct RecipeChecker {
  const Recipe &recipe;
  const Specialization &specialization;

  bool check() const {
    return checkExprs() && checkAll(recipe.buffers) &&
           checkAll(recipe.launches) && checkAll(recipe.inPlace);
  }

  bool checkAll(const auto &parts) const {
    return llvm::all_of(parts, [&](const auto &part) { return check(part); });
  }

  bool checkExprs() const {
    using Op = ExprTable::Op;
    uint64_t symbols = countSymbols(specialization);
    return llvm::all_of(
        llvm::enumerate(recipe.exprs.getNodes()), [&](const auto &entry) {
          const ExprTable::Node &node = entry.value();
          if (node.op == Op::Variable)
            return static_cast<uint64_t>(node.payload) < symbols;
          size_t operand = llvm::to_underlying(std::max(node.lhs, node.rhs));
          return node.op == Op::Constant ||
                 (node.op <= Op::Max && operand < entry.index());
        });
  }

  bool check(Expr expr) const {
    return llvm::to_underlying(expr) < recipe.exprs.getNodes().size();
  }

  bool check(const WorkspaceBuffer &buffer) const {
    auto [first, last] = buffer.lifetime;
    return check(buffer.bytes) && first <= last &&
           last < recipe.launches.size();
  }

  bool check(InPlace pair) const {
    return pair.result < specialization.results.size() &&
           pair.input < specialization.inputs.size();
  }

  bool check(const KernelArgument &argument) const {
    switch (argument.kind) {
    case KernelArgument::Kind::Input:
      return argument.index < specialization.inputs.size();
    case KernelArgument::Kind::Output:
      return argument.index < specialization.results.size();
    case KernelArgument::Kind::Buffer:
      return argument.index < recipe.buffers.size();
    case KernelArgument::Kind::Mailbox:
      return true;
    case KernelArgument::Kind::Int32:
    case KernelArgument::Kind::Int64:
      return check(argument.value);
    }
    return false;
  }

  bool check(const TensorMap &map) const {
    constexpr size_t maxRank = 5;
    size_t rank = map.box.size();
    return llvm::is_contained({1, 2, 4, 8}, map.elementBytes) &&
           rank <= maxRank && map.sizes.size() == rank &&
           map.strideBytes.size() + 1 == rank && check(map.offsetBytes) &&
           checkAll(map.sizes) && checkAll(map.strideBytes) &&
           checkAll(map.box);
  }

  bool check(const KernelLaunch &launch) const {
    auto hasMemory = [&](const TensorMap &map) {
      return map.argument < launch.arguments.size();
    };
    return checkAll(launch.arguments) && checkAll(launch.tensorMaps) &&
           llvm::all_of(launch.tensorMaps, hasMemory) &&
           checkAll(launch.grid) && launch.threads > 0 &&
           launch.sharedBytes >= 0 && check(launch.mailboxBytes) &&
           check(launch.bytesMoved) && check(launch.flops);
  }
};
} // namespace

std::string cache::encodeRecipe(const Recipe &recipe,
                                llvm::ArrayRef<Key> binaries,
                                llvm::ArrayRef<Tuning> tunings) {
  return Writer::encode(recipe, binaries, tunings);
}

std::optional<StoredRecipe>
cache::decodeRecipe(StringRef contents, const Specialization &specialization) {
  StoredRecipe stored;
  if (!Reader::decode(contents, stored.recipe, stored.binaries,
                      stored.tunings) ||
      stored.binaries.size() != stored.recipe.launches.size() ||
      !RecipeChecker{stored.recipe, specialization}.check())
    return std::nullopt;
  return stored;
}

std::string cache::encodeBinary(const Binary &binary) {
  return Writer::encode(binary);
}

std::optional<Binary> cache::decodeBinary(StringRef contents) {
  Binary binary;
  if (!Reader::decode(contents, binary))
    return std::nullopt;
  return binary;
}
