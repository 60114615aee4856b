//===- Samples.cpp - The data that schedules are tried on -----------------===//

#include "tuning/Samples.h"

#include "llvm/ADT/APFloat.h"

#include <bit>
#include <cmath>
#include <cstring>

using namespace tenon;
using namespace tenon::tuning;
using llvm::APFloat;

uint64_t tuning::encodeElement(ElementType type, int value) {
  const llvm::fltSemantics *semantics = getInfo(type).semantics;
  if (!semantics)
    return value;
  APFloat magnitude(*semantics, std::abs(value));
  return (value < 0 ? -magnitude : magnitude).bitcastToAPInt().getZExtValue();
}

void tuning::fillRandomly(llvm::MutableArrayRef<std::byte> elements,
                          ElementType type, Signs signs,
                          std::mt19937_64 &random) {
  constexpr int magnitudes = 32;
  std::array<std::array<uint64_t, 2>, magnitudes + 1> values{};
  for (int rarity = 0; rarity <= magnitudes; ++rarity)
    for (bool isOdd : {false, true})
      values[rarity][isOdd] =
          encodeElement(type, signs == Signs::Positive ? rarity + 1
                              : isOdd                  ? -rarity
                                                       : rarity);

  size_t size = getBytes(type);
  for (size_t at = 0; at < elements.size(); at += size) {
    uint64_t bits = random();
    int rarity = std::min(std::countl_zero(bits), magnitudes);
    std::memcpy(&elements[at], &values[rarity][bits % 2], size);
  }
}

static double decodeFloat(ElementType type, const std::byte *element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, getBytes(type));
  // APFloat is too slow for the types in which most elements may differ.
  if (type == ElementType::F64)
    return std::bit_cast<double>(bits);
  if (type == ElementType::F32)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return APFloat(*getInfo(type).semantics, llvm::APInt(getBits(type), bits))
      .convertToDouble();
}

ExpectedResult::ExpectedResult(ElementType type, Bytes bytes)
    : type(type), elements(std::move(bytes)) {
  if (!isFloat(type))
    return;
  // An odd step is unlikely to follow a column.
  constexpr size_t sampleCount = 1 << 16;
  size_t size = getBytes(type);
  size_t step = (elements.size() / size / sampleCount) | 1;
  std::vector<double> magnitudes;
  for (size_t at = 0; at < elements.size(); at += step * size)
    if (double value = decodeFloat(type, &elements[at]); std::isnormal(value))
      magnitudes.push_back(std::abs(value));
  std::ranges::sort(magnitudes);
  if (!magnitudes.empty())
    typical = magnitudes[magnitudes.size() / 2];
}

bool ExpectedResult::isDegenerate() const {
  return isFloat(type) && !elements.empty() && typical == 0;
}

bool ExpectedResult::matches(const Bytes &actual) const {
  if (llvm::ArrayRef(actual) == llvm::ArrayRef(elements))
    return true;
  const llvm::fltSemantics *semantics = getInfo(type).semantics;
  if (!semantics)
    return false;

  // A 16-bit result is rounded once, from a far more precise sum. A wider one
  // is the sum, with the rounding of each of its steps.
  size_t size = getBytes(type);
  int precision = APFloat::semanticsPrecision(*semantics);
  double unit = std::ldexp(2, -precision);
  double share = size == 2 ? unit / 4 : unit * 256;
  for (size_t at = 0; at < elements.size(); at += size) {
    if (std::memcmp(&actual[at], &elements[at], size) == 0)
      continue;
    double got = decodeFloat(type, &actual[at]);
    double want = decodeFloat(type, &elements[at]);
    double tolerance = std::max(unit, share) * std::abs(want) + share * typical;
    bool isClose = std::isfinite(want) ? std::abs(got - want) <= tolerance
                                       : std::isnan(want) && std::isnan(got);
    if (!isClose)
      return false;
  }
  return true;
}
