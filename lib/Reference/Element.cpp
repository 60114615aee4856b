//===- Element.cpp - A value and how far a kernel may be from it ----------===//

#include "Element.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/Endian.h"

#include <bit>
#include <cmath>
#include <cstring>

using llvm::APFloat;
using llvm::APInt;

static_assert(std::endian::native == std::endian::little,
              "an element's bytes are copied to and from the start of a word");

namespace tenon::reference {

static const llvm::fltSemantics &getSemantics(ElementType type) {
  return *getInfo(type).semantics;
}

Limits::Limits(ElementType type) {
  const llvm::fltSemantics &semantics = getSemantics(type);
  int precision = static_cast<int>(APFloat::semanticsPrecision(semantics));
  roundoff = std::ldexp(1.0, -precision);
  smallestNormal = std::ldexp(1.0, APFloat::semanticsMinExponent(semantics));
  smallest = 2 * roundoff * smallestNormal;
  largest = APFloat::getLargest(semantics).convertToDouble();
}

double distance(double a, double b) {
  if (std::isnan(a) || std::isnan(b))
    return std::isnan(a) == std::isnan(b) ? 0 : unbounded;
  return a == b ? 0 : std::abs(a - b);
}

bool isIdentical(double a, double b) {
  return distance(a, b) == 0 && (a != 0 || std::signbit(a) == std::signbit(b));
}

bool mayTie(const Element &a, const Element &b) {
  double error = a.error + b.error;
  return error > 0 && distance(a.real, b.real) <= error;
}

static APFloat toAPFloat(ElementType type, double value) {
  APFloat result(value);
  bool inexact = false;
  result.convert(getSemantics(type), APFloat::rmNearestTiesToEven, &inexact);
  return result;
}

/// Of f8E8M0FNU, which has no sign and no zero. A tie goes up.
static double nearestPowerOfTwo(double value) {
  double size = std::max(std::abs(value), 0x1p-127);
  return size < 0x1.8p127 ? std::exp2(std::logb(size / 0.75)) : NAN;
}

static double nearest(ElementType type, double value) {
  if (type == ElementType::F64)
    return value;
  if (type == ElementType::F32)
    return static_cast<float>(value);
  // A conversion to 8 bits passes through f32.
  if (getBits(type) <= 8)
    value = static_cast<float>(value);
  if (type == ElementType::F8E8M0FNU)
    return nearestPowerOfTwo(value);
  return toAPFloat(type, value).convertToDouble();
}

Element roundTo(ElementType type, double value, double error) {
  double rounded = nearest(type, value);
  if (error == 0)
    return {.real = rounded};
  if (!std::isfinite(error))
    return {.real = rounded, .error = unbounded};
  double low = value - error, high = value + error;
  // Without a sign, the least result lies inside the range.
  if (type == ElementType::F8E8M0FNU && low < 0 && high > 0)
    std::tie(low, high) = std::pair(0, std::max(-low, high));
  // Where overflow gives NaN, both ends can be NaN with numbers between them.
  if (std::isnan(rounded) && low < 0 && high > 0)
    return {.real = rounded, .error = unbounded};
  return {.real = rounded,
          .error = std::max(distance(rounded, nearest(type, low)),
                            distance(rounded, nearest(type, high)))};
}

Element roundTo(ElementType type, const APInt &value, bool isSigned) {
  APFloat result(getSemantics(getBits(type) <= 8 ? ElementType::F32 : type));
  result.convertFromAPInt(value, isSigned, APFloat::rmNearestTiesToEven);
  return roundTo(type, result.convertToDouble());
}

Element wrapTo(ElementType type, uint64_t value) {
  if (type == ElementType::I1)
    return {.integer = static_cast<int64_t>(value & 1)};
  return {.integer = llvm::SignExtend64(value, getBits(type))};
}

APInt toBits(ElementType type, const Element &element) {
  if (type == ElementType::F8E8M0FNU)
    return APInt(8, std::isnan(element.real) ? 255
                                             : std::ilogb(element.real) + 127);
  if (isFloat(type))
    return toAPFloat(type, element.real).bitcastToAPInt();
  return APInt(64, element.integer).trunc(getBits(type));
}

/// Every value of a float of at most 16 bits, by its bits: APFloat is too slow
/// for the inner loop of a product.
static std::vector<double> tabulate(const ElementInfo &info) {
  std::vector<double> values;
  for (unsigned bits : llvm::seq(1U << info.bits))
    values.push_back(
        APFloat(*info.semantics, APInt(info.bits, bits)).convertToDouble());
  // APFloat widens a NaN without a mantissa to infinity.
  if (info.type == ElementType::F8E8M0FNU)
    values.back() = NAN;
  return values;
}

Element fromBits(ElementType type, uint64_t bits) {
  if (type == ElementType::F64)
    return {.real = std::bit_cast<double>(bits)};
  if (type == ElementType::F32)
    return {.real = std::bit_cast<float>(static_cast<uint32_t>(bits))};
  if (!isFloat(type))
    return wrapTo(type, bits);
  static const auto tables =
      llvm::map_to_vector(getElementTypes(), [](const ElementInfo &info) {
        return info.semantics && info.bits <= 16 ? tabulate(info)
                                                 : std::vector<double>();
      });
  return {.real = tables[llvm::to_underlying(type)][bits]};
}

Element load(ElementType type, const std::byte *address) {
  using namespace llvm::support::endian;
  switch (getBytes(type)) {
  case 8:
    return fromBits(type, read64le(address));
  case 4:
    return fromBits(type, read32le(address));
  case 2:
    return fromBits(type, read16le(address));
  default:
    auto bits = std::to_integer<uint64_t>(*address);
    return fromBits(type, type == ElementType::I1 ? bits != 0 : bits);
  }
}

void store(ElementType type, const Element &element, std::byte *address) {
  uint64_t bits = toBits(type, element).getZExtValue();
  std::memcpy(address, &bits, getBytes(type));
}

} // namespace tenon::reference
