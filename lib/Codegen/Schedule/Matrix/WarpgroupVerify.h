//===- WarpgroupVerify.h - What makes such a schedule legal -----*- C++ -*-===//

#ifndef TENON_CODEGEN_SCHEDULE_MATRIX_WARPGROUPVERIFY_H
#define TENON_CODEGEN_SCHEDULE_MATRIX_WARPGROUPVERIFY_H

#include "Schedule/Matrix/BulkProduct.h"
#include "Schedule/Verifier.h"

namespace tenon::hopper {

constexpr int maxStages = 16;
/// What a consumer needs besides its sums.
constexpr int otherRegisters = 40;

bool verifyWarpgroup(Verifier &check, const BulkProduct &product,
                     WarpgroupScheduleAttr s);

} // namespace tenon::hopper

#endif // TENON_CODEGEN_SCHEDULE_MATRIX_WARPGROUPVERIFY_H
