//===- Limits.h - The largest programs that Tenon takes ---------*- C++ -*-===//
//
// docs/limits.md states these. Those of a call's tensors are the runtime's.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PLAN_LIMITS_H
#define TENON_PLAN_LIMITS_H

#include <cstddef>

namespace tenon::limits {

/// Of a source, and of what it would be with each alias written out.
inline constexpr size_t programBytes = size_t{256} << 20;
/// In a source, and in its entry function with each call inlined.
inline constexpr size_t ops = 100'000;
/// Of regions, attributes, types, locations and affine expressions.
inline constexpr size_t nesting = 1000;
/// Of a name, a number or a shape.
inline constexpr size_t wordLength = 4096;
/// Of any integer type that a source mentions. Values have at most 64.
inline constexpr size_t integerBits = 4096;
/// The entry function may have this many arguments, and as many results.
inline constexpr size_t parameters = 4096;
inline constexpr size_t rank = 16;

} // namespace tenon::limits

#endif // TENON_PLAN_LIMITS_H
