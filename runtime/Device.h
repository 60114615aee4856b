//===- Device.h - A driver and its caches -----------------------*- C++ -*-===//
//
// A recipe is looked for in memory, then on disk, and is otherwise compiled. So
// is each kernel of a recipe. Memory holds the recipes that were used last and
// those that plans still need; a kernel stays loaded while a recipe has it.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_DEVICE_H
#define TENON_RUNTIME_DEVICE_H

#include "Driver.h"
#include "cache/DiskCache.h"
#include "cache/Entry.h"
#include "cache/OnceMap.h"
#include "cache/RecentlyUsed.h"
#include "cache/TuningCache.h"

#include "tenon/Codegen/Compiler.h"

#include <atomic>

namespace tenon {

/// A program, and how to compile it.
struct Source {
  Source(Program program, CompileOptions options);

  Program program;
  CompileOptions options;
  /// Of both, so that a program that is parsed again finds its recipes.
  std::string digest;
};

/// A recipe whose kernels are ready to launch.
struct LoadedRecipe {
  /// Not if there is no schedule, or this release cannot use it.
  bool follows(const cache::Tuning &tuning) const;

  Recipe recipe;
  std::vector<cache::Tuning> tunings; ///< One for each distinct kernel.
  std::vector<std::shared_ptr<const LoadedKernel>> kernels; ///< By launch.
  uint64_t bytes; ///< Roughly what it and its binaries take up.
};

/// Thread-safe.
class Device {
public:
  Device(std::unique_ptr<Driver> driver, std::optional<cache::Folder> folder,
         uint64_t memoryCapacity)
      : driver(std::move(driver)), disk(std::move(folder)),
        tunings(disk, this->driver->getTarget()),
        compiler(this->driver->getTarget()), memoryCapacity(memoryCapacity) {}

  Driver &getDriver() const { return *driver; }
  Compiler &getCompiler() { return compiler; }

  /// Compiles and loads whatever the caches lack.
  llvm::Expected<std::shared_ptr<const LoadedRecipe>>
  getRecipe(const Source &source, const Specialization &specialization);

  void allowCompiles(bool allow) { mayCompile = allow; }
  bool allowsCompiles() const { return mayCompile; }

  /// Compiles with other tunings than the device's, and keeps nothing.
  llvm::Expected<std::shared_ptr<const LoadedRecipe>>
  compileTrial(const Source &source, const Specialization &specialization,
               Tunings trial);
  /// Makes the next getRecipe look at the tunings again.
  void forgetRecipe(const Source &source,
                    const Specialization &specialization) {
    recipes.forget({source.digest, specialization});
  }
  const cache::DiskCache &getDisk() const { return disk; }
  cache::TuningCache &getTunings() { return tunings; }
  std::mutex &getTuningMutex() { return tuningMutex; }

  tenon_cache_stats getStats() const;
  uint64_t getEvictionCount() const { return evictions; }
  /// For a plan that was found without asking for its recipe.
  void countMemoryHit() { ++memoryHits; }

private:
  /// The binary of every launch in a LoadedRecipe is one of these.
  struct Kernel : Binary {
    cache::Key key;
    std::shared_ptr<const LoadedKernel> loaded;
  };

  using RecipePtr = std::shared_ptr<const LoadedRecipe>;
  using KernelPtr = std::shared_ptr<const Kernel>;

  llvm::Expected<RecipePtr> loadRecipe(const Source &source,
                                       const Specialization &specialization);
  /// Null unless the disk has the recipe for today's tunings, and some cache
  /// has each of its kernels.
  RecipePtr readRecipe(const cache::Key &key,
                       const Specialization &specialization);
  void writeRecipe(const cache::Key &key, const LoadedRecipe &loaded);
  static RecipePtr finishRecipe(Recipe recipe,
                                std::vector<cache::Tuning> tunings);

  llvm::Expected<KernelPtr>
  getKernel(const cache::Key &key,
            llvm::function_ref<llvm::Expected<Binary>()> build);
  llvm::Expected<KernelPtr>
  compileKernel(const cache::Key &key,
                llvm::function_ref<llvm::Expected<Binary>()> build);
  /// Null unless the disk has a binary that loads.
  KernelPtr readKernel(const cache::Key &key);
  llvm::Expected<KernelPtr> loadKernel(const cache::Key &key, Binary binary);

  std::unique_ptr<Driver> driver; ///< First, to outlive its kernels.
  cache::DiskCache disk;
  cache::TuningCache tunings;
  std::mutex tuningMutex;
  Compiler compiler;
  cache::OnceMap<std::string, Kernel> kernels;
  cache::OnceMap<std::pair<std::string, Specialization>, LoadedRecipe> recipes;
  cache::RecentlyUsed recent;
  uint64_t memoryCapacity;

  std::atomic<bool> mayCompile = true;
  std::atomic<uint64_t> memoryHits = 0, diskHits = 0, misses = 0;
  std::atomic<uint64_t> kernelsCompiled = 0, evictions = 0;
};

} // namespace tenon

#endif // TENON_RUNTIME_DEVICE_H
