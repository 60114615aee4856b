//===- Plan.h - A recipe worked out for exact sizes -------------*- C++ -*-===//
//
// Planning evaluates every expression, so a launch only compares its tensors
// with the plan's and fills in their addresses.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_PLAN_H
#define TENON_RUNTIME_PLAN_H

#include "Aliasing.h"
#include "Device.h"

namespace tenon {

/// Immutable.
class Plan {
public:
  /// One kernel launch of the recipe.
  struct Step {
    const KernelLaunch *launch;
    const LoadedKernel *kernel;
    std::array<uint32_t, 2> grid;
    /// One for each argument; addresses and scalars are still zero.
    llvm::SmallVector<uint64_t> words;
    std::vector<PlannedTensorMap> tensorMaps;
    size_t mailboxBytes;
    int64_t bytesMoved, flops;
  };

  static llvm::Expected<Plan> create(std::shared_ptr<Device> device,
                                     const Source &source, Tensors tensors,
                                     llvm::ArrayRef<tenon_in_place> inPlace);

  /// With a recipe for the class of `call`.
  static llvm::Expected<Plan>
  create(std::shared_ptr<Device> device, CheckedCall call,
         std::shared_ptr<const LoadedRecipe> loaded);

  llvm::ArrayRef<PlannedOperand> getOutputs() const { return outputs; }
  llvm::ArrayRef<Step> getSteps() const { return steps; }
  size_t getWorkspaceSize() const { return workspaceSize; }
  std::string explain() const;

  llvm::Error launch(Tensors tensors, const tenon_launch_options &options,
                     bool (*isInterrupted)() = nullptr) const;

private:
  /// A part of the workspace.
  struct Slice {
    size_t offset, bytes;
    Lifetime lifetime;
  };

  Plan() = default;

  llvm::Error evaluate(const ExprTable::Values &values);
  llvm::Error checkWorkspace(const tenon_launch_options &options) const;

  std::shared_ptr<Device> device; ///< First, to outlive its kernels.
  std::shared_ptr<const LoadedRecipe> loaded;
  std::vector<PlannedOperand> inputs, outputs;
  std::vector<InPlace> inPlace;
  std::vector<Step> steps;

  /// The workspace holds the buffers, then room for the largest mailbox.
  std::vector<Slice> buffers;
  size_t mailboxOffset = 0;
  size_t workspaceSize = 0;
  PlannedOperand wholeWorkspace{.name = "the workspace"};
};

} // namespace tenon

#endif // TENON_RUNTIME_PLAN_H
