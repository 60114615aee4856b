//===- Comparison.h - What --check and --against do -------------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_RUN_COMPARISON_H
#define TENON_TOOLS_TENON_RUN_COMPARISON_H

#include "DeviceCall.h"

namespace tenon::run {

/// Holds the job's outputs against the reference evaluator's, and gives the
/// line to report. Fails if they differ, or if that could not have been seen.
llvm::Expected<std::string> check(const Job &job);

/// Likewise holds the values of the job's program against those of `other`.
/// Then it tries edge values in the place of the random inputs.
llvm::Expected<std::string> compare(const Job &job, const tenon_program *other);

} // namespace tenon::run

#endif // TENON_TOOLS_TENON_RUN_COMPARISON_H
