//===- Fingerprint.h - Tells kernels apart within a context -----*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_FINGERPRINT_H
#define TENON_CODEGEN_GENERATORS_FINGERPRINT_H

#include "tenon/Dialect/KernelOps.h"

namespace tenon {

using Fingerprint = std::pair<uint64_t, uint64_t>;

/// Kernels with equal ops, layouts and schedules, whose functions grant the
/// same, have one fingerprint. Unlike a kernel's name it needs no printing, and
/// means nothing in another context.
Fingerprint getFingerprint(KernelOp kernel);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_FINGERPRINT_H
