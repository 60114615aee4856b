//===- Device.cpp - A driver and its caches -------------------------------===//

#include "Device.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/ADT/StringExtras.h"

using namespace tenon;
using cache::Key;
using llvm::Error;
using llvm::Expected;

Source::Source(Program program, CompileOptions options)
    : program(std::move(program)), options(std::move(options)),
      digest(cache::getDigest(this->program, this->options)) {}

bool LoadedRecipe::follows(const cache::Tuning &tuning) const {
  return llvm::any_of(recipe.launches, [&](const KernelLaunch &launch) {
    return launch.schedule == tuning.schedule;
  });
}

tenon_cache_stats Device::getStats() const {
  return {.struct_size = sizeof(tenon_cache_stats),
          .memory_hits = memoryHits,
          .disk_hits = diskHits,
          .misses = misses,
          .kernels_compiled = kernelsCompiled,
          .evictions = evictions,
          .memory_bytes = recent.getBytes(),
          .disk_faults = disk.getFaultCount(),
          .first_disk_fault = disk.getFirstFault()};
}

//===----------------------------------------------------------------------===//
// Recipes
//===----------------------------------------------------------------------===//

Expected<Device::RecipePtr>
Device::getRecipe(const Source &source, const Specialization &specialization) {
  bool wasLoaded = true;
  Expected<RecipePtr> loaded =
      recipes.get({source.digest, specialization}, [&] {
        wasLoaded = false;
        return loadRecipe(source, specialization);
      });
  if (!loaded)
    return loaded;
  if (wasLoaded)
    countMemoryHit();
  recent.use(*loaded, (*loaded)->bytes);
  // Without the compiler, what is evicted may be lost for good.
  if (mayCompile)
    evictions += recent.trim(memoryCapacity);
  return loaded;
}

static Error refuseToCompile(const Driver &driver, const char *diskFault) {
  std::string message =
      "compiles are not allowed on " + driver.getName() +
      ", and no cache has this program for tensors of these sizes, strides "
      "and alignments; plan such a call before forbidding compiles";
  if (diskFault)
    message += std::string("\nthe disk cache had a fault: ") + diskFault;
  return makeError(ErrorKind::NotCached, message);
}

Expected<Device::RecipePtr>
Device::loadRecipe(const Source &source, const Specialization &specialization) {
  cache::Keys keys(source.program, driver->getTarget());
  Key key = keys.ofRecipe(source.digest, specialization);
  if (RecipePtr loaded = readRecipe(key, specialization)) {
    ++diskHits;
    return loaded;
  }

  ++misses;
  if (!mayCompile)
    return refuseToCompile(*driver, disk.getFirstFault());
  std::vector<cache::Tuning> used;
  auto findTuning = [&](llvm::StringRef kernel) {
    auto known = std::ranges::find(used, kernel.str(), &cache::Tuning::kernel);
    if (known == used.end())
      known = used.insert(known, {kernel.str(), tunings.find(kernel)});
    return known->schedule;
  };
  Expected<Recipe> recipe = compiler.compile(
      source.program, specialization, source.options, findTuning,
      [&](llvm::StringRef name,
          auto build) -> Expected<std::shared_ptr<const Binary>> {
        return getKernel(keys.ofBinary(name), build);
      });
  if (!recipe)
    return recipe.takeError();
  RecipePtr loaded = finishRecipe(std::move(*recipe), std::move(used));
  writeRecipe(key, *loaded);
  return loaded;
}

Expected<Device::RecipePtr>
Device::compileTrial(const Source &source, const Specialization &specialization,
                     Tunings trial) {
  cache::Keys keys(source.program, driver->getTarget());
  CompileOptions options = source.options;
  options.trapsOnIndices = false;
  Expected<Recipe> recipe = compiler.compile(
      source.program, specialization, options, trial,
      [&](llvm::StringRef name,
          auto build) -> Expected<std::shared_ptr<const Binary>> {
        Key key = keys.ofBinary(name);
        return kernels.get(llvm::toHex(key),
                           [&] { return compileKernel(key, build); });
      });
  if (!recipe)
    return recipe.takeError();
  return finishRecipe(std::move(*recipe), {});
}

Device::RecipePtr Device::readRecipe(const Key &key,
                                     const Specialization &specialization) {
  std::optional<cache::StoredRecipe> stored =
      disk.read(key, [&](llvm::StringRef contents) {
        return cache::decodeRecipe(contents, specialization);
      });
  auto isCurrent = [&](const cache::Tuning &tuning) {
    return tunings.find(tuning.kernel) == tuning.schedule;
  };
  if (!stored || !llvm::all_of(stored->tunings, isCurrent))
    return nullptr;
  for (auto [launch, binaryKey] :
       llvm::zip_equal(stored->recipe.launches, stored->binaries)) {
    launch.binary = llvm::cantFail(kernels.get(
        llvm::toHex(binaryKey), [&] { return readKernel(binaryKey); }));
    if (!launch.binary)
      return nullptr;
  }
  return finishRecipe(std::move(stored->recipe), std::move(stored->tunings));
}

void Device::writeRecipe(const Key &key, const LoadedRecipe &loaded) {
  std::vector<Key> binaryKeys;
  llvm::SmallPtrSet<const Kernel *, 4> seen;
  for (const KernelLaunch &launch : loaded.recipe.launches) {
    const auto &kernel = static_cast<const Kernel &>(*launch.binary);
    binaryKeys.push_back(kernel.key);
    // A kernel that came from memory may have left the disk.
    if (seen.insert(&kernel).second && disk.lacks(kernel.key))
      disk.write(kernel.key, cache::encodeBinary(kernel));
  }
  disk.write(key,
             cache::encodeRecipe(loaded.recipe, binaryKeys, loaded.tunings));
}

Device::RecipePtr Device::finishRecipe(Recipe recipe,
                                       std::vector<cache::Tuning> tunings) {
  // For the key, the expressions and the text, which are small.
  constexpr uint64_t bytesPerLaunch = 2 << 10;
  LoadedRecipe loaded{.tunings = std::move(tunings),
                      .bytes = (1 + recipe.launches.size()) * bytesPerLaunch};
  llvm::SmallPtrSet<const Kernel *, 4> seen;
  for (const KernelLaunch &launch : recipe.launches) {
    const auto &kernel = static_cast<const Kernel &>(*launch.binary);
    loaded.kernels.push_back(kernel.loaded);
    if (seen.insert(&kernel).second)
      loaded.bytes += kernel.image.size() + kernel.loaded->getOverheadBytes();
  }
  loaded.recipe = std::move(recipe);
  return std::make_shared<const LoadedRecipe>(std::move(loaded));
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

Expected<Device::KernelPtr>
Device::getKernel(const Key &key,
                  llvm::function_ref<Expected<Binary>()> build) {
  return kernels.get(llvm::toHex(key), [&]() -> Expected<KernelPtr> {
    if (KernelPtr kernel = readKernel(key))
      return kernel;
    Expected<KernelPtr> kernel = compileKernel(key, build);
    if (kernel)
      disk.write(key, cache::encodeBinary(**kernel));
    return kernel;
  });
}

Expected<Device::KernelPtr>
Device::compileKernel(const Key &key,
                      llvm::function_ref<Expected<Binary>()> build) {
  Expected<Binary> binary = build();
  if (!binary)
    return binary.takeError();
  ++kernelsCompiled;
  return loadKernel(key, std::move(*binary));
}

Device::KernelPtr Device::readKernel(const Key &key) {
  KernelPtr kernel;
  if (std::optional<Binary> binary = disk.read(key, cache::decodeBinary))
    disk.check("load", key,
               loadKernel(key, std::move(*binary)).moveInto(kernel));
  return kernel;
}

Expected<Device::KernelPtr> Device::loadKernel(const Key &key, Binary binary) {
  auto kernel = std::make_shared<Kernel>(Kernel{std::move(binary), key});
  if (Error error = driver->load(*kernel).moveInto(kernel->loaded))
    return error;
  return kernel;
}
