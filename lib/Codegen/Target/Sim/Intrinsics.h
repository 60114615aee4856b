//===- Intrinsics.h - The simulator's device functions ----------*- C++ -*-===//
//
// Lowering calls these, and no library defines them: each call is expanded
// when the kernel becomes a thread's function.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TARGET_SIM_INTRINSICS_H
#define TENON_CODEGEN_TARGET_SIM_INTRINSICS_H

#include "llvm/ADT/StringRef.h"

namespace tenon::sim::intrinsic {

inline constexpr llvm::StringLiteral threadId = "sim.thread_id"; // i32 ()
inline constexpr llvm::StringLiteral blockX = "sim.block_x";     // i32 ()
inline constexpr llvm::StringLiteral blockY = "sim.block_y";     // i32 ()
inline constexpr llvm::StringLiteral shared = "sim.shared";      // ptr<3> ()

/// Followed by the number of a Stop, a dot and a number that tells overloads
/// apart. It takes the fields that SimABI.h has for that stop, and returns
/// `results`.
inline constexpr llvm::StringLiteral stop = "sim.stop.";

} // namespace tenon::sim::intrinsic

#endif // TENON_CODEGEN_TARGET_SIM_INTRINSICS_H
