//===- TargetPass.h - Base of the passes that need a target -----*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGETPASS_H
#define TENON_CODEGEN_TARGETPASS_H

#include "tenon/Codegen/Passes.h"

namespace tenon {

/// The target that a `target` option names: a chip, or sim:CHIP.
llvm::Expected<Target> parseTargetOption(llvm::StringRef name);

/// An error of a launch's pass that is no fault of Tenon's or of a schedule.
inline mlir::InFlightDiagnostic emitUnsupported(mlir::Location loc) {
  mlir::InFlightDiagnostic error = mlir::emitError(loc);
  error.getUnderlyingDiagnostic()->getMetadata().emplace_back("unsupported");
  return error;
}
inline bool isAboutUnsupported(mlir::Diagnostic &diagnostic) {
  return !diagnostic.getMetadata().empty();
}

/// Gets its target from the runtime, or else from its `target` option.
template <typename Base>
class TargetPass : public Base {
public:
  using Base::Base;

  template <typename Options>
  TargetPass(Target target, Options options)
      : Base(std::move(options)), target(std::move(target)), isGiven(true) {
    this->targetName = this->target.getName();
  }

  mlir::LogicalResult initialize(mlir::MLIRContext *context) override {
    if (isGiven)
      return mlir::success();
    if (llvm::Error error =
            parseTargetOption(this->targetName).moveInto(target))
      return mlir::emitError(mlir::UnknownLoc::get(context),
                             llvm::toString(std::move(error)));
    return mlir::success();
  }

protected:
  Target target{};

private:
  bool isGiven = false;
};

} // namespace tenon

#endif // TENON_CODEGEN_TARGETPASS_H
