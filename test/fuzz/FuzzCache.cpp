//===- FuzzCache.cpp - Feeds the disk cache's reader any bytes ------------===//
//
// The seeds are the files of a cache folder. No mutation keeps a checksum
// right, so what follows the checksum is sealed again and decoded.
//
//===----------------------------------------------------------------------===//

#include "cache/Entry.h"

#include <cstdlib>

using namespace tenon;
using namespace tenon::cache;

static void expect(bool condition) {
  if (!condition)
    std::abort();
}

/// Has enough of everything for the seeds.
constexpr unsigned count = 8;

static Specialization makeSpecialization() {
  Specialization specialization;
  for (unsigned id = 0; id < count; ++id)
    specialization.sizes.emplace_back(Symbol{id, 1, 1024});
  specialization.inputs.resize(count);
  specialization.results.resize(count);
  return specialization;
}

/// Indexes with each of the recipe's numbers, as planning and launching do.
static void use(const Recipe &recipe) {
  std::vector<int64_t> symbols(count, 7);
  ExprTable::Values values = recipe.exprs.evaluate(symbols);
  auto evaluate = [&](Expr expr) {
    expect(llvm::to_underlying(expr) < recipe.exprs.getNodes().size());
    (void)values[expr];
  };
  for (const WorkspaceBuffer &buffer : recipe.buffers) {
    evaluate(buffer.bytes);
    expect(buffer.lifetime.last < recipe.launches.size());
  }
  for (const KernelLaunch &launch : recipe.launches) {
    llvm::for_each(launch.grid, evaluate);
    llvm::for_each(
        std::array{launch.mailboxBytes, launch.bytesMoved, launch.flops},
        evaluate);
    for (auto [kind, index, value] : launch.arguments) {
      using Kind = KernelArgument::Kind;
      if (kind == Kind::Int32 || kind == Kind::Int64)
        evaluate(value);
      else if (kind != Kind::Mailbox)
        expect(index < (kind == Kind::Buffer ? recipe.buffers.size() : count));
    }
    for (const TensorMap &map : launch.tensorMaps) {
      expect(map.argument < launch.arguments.size());
      evaluate(map.offsetBytes);
      llvm::for_each(map.sizes, evaluate);
      llvm::for_each(map.strideBytes, evaluate);
    }
  }
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  const Key key{};
  llvm::StringRef entry(data, size);
  llvm::StringRef contents = entry.substr(seal(key, "").size());
  std::string sealed = seal(key, contents);
  expect(llvm::expectedToOptional(unseal(key, sealed)) == contents);
  expect(llvm::expectedToOptional(unseal(key, entry)).has_value() ==
         (entry == sealed));

  if (std::optional<Binary> binary = decodeBinary(contents))
    expect(encodeBinary(*binary) == contents);
  if (auto stored = decodeRecipe(contents, makeSpecialization())) {
    expect(encodeRecipe(stored->recipe, stored->binaries, stored->tunings) ==
           contents);
    use(stored->recipe);
  }
  return 0;
}
