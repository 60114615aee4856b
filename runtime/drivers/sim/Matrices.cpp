//===- Matrices.cpp - The instructions that lanes run together ------------===//

#include "Matrices.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

using namespace tenon;
using namespace tenon::sim;

static float decodeF16(uint16_t bits) {
  uint32_t magnitude = (bits & 0x7fffU) << 13;
  bool isFinite = (bits & 0x7c00U) != 0x7c00U;
  float value = isFinite ? std::bit_cast<float>(magnitude) * 0x1p112F
                         : std::bit_cast<float>(magnitude | 0x7f800000U);
  return (bits & 0x8000U) != 0 ? -value : value;
}

static float roundToTF32(uint32_t bits) {
  auto value = std::bit_cast<float>(bits);
  return std::isnan(value) ? value
                           : std::bit_cast<float>((bits + 0x1000U) & ~0x1fffU);
}

static double decodeByte(ElementType type, uint8_t bits) {
  if (!isFloat(type))
    return static_cast<int8_t>(bits);
  return llvm::APFloat(*getInfo(type).semantics, llvm::APInt(8, bits))
      .convertToDouble();
}

double sim::decode(ElementType type, const uint32_t *words, int index) {
  switch (type) {
  case ElementType::F16:
    return decodeF16(words[index / 2] >> (index % 2 * 16));
  case ElementType::BF16:
    return std::bit_cast<float>(words[index / 2] >> (index % 2 * 16) << 16);
  case ElementType::F32:
    return roundToTF32(words[index]);
  case ElementType::F64:
    return std::bit_cast<double>(
        std::array{words[2L * index], words[2L * index + 1]});
  default:
    return decodeByte(type, words[index / 4] >> (index % 4 * 8));
  }
}

/// The value of the last bit that a narrow sum has beside `largest`.
static double getLastBit(double largest) {
  return std::ldexp(1, std::ilogb(largest) + 1 - narrowSumBits);
}

float sim::addNarrowly(float sum, llvm::ArrayRef<double> products) {
  double exact = sum, largest = std::abs(sum);
  for (double product : products) {
    exact += product;
    largest = std::max(largest, std::abs(product));
  }
  if (!std::isfinite(exact) || largest == 0)
    return static_cast<float>(exact);

  double unit = getLastBit(largest), perUnit = 1 / unit;
  auto units = static_cast<int32_t>(sum * perUnit);
  for (double product : products)
    units += static_cast<int32_t>(product * perUnit);
  int lost = std::bit_width<uint32_t>(std::abs(units) >> narrowSumBits);
  return static_cast<float>((units - units % (1 << lost)) * unit);
}

/// The least magnitude of a `type` that `instruction` does not take for zero.
static double getLeast(const MatrixInstruction &instruction, ElementType type) {
  if (!instruction.flushesSubnormals)
    return 0;
  return type == ElementType::F16 ? 0x1p-14 : 0x1p-126;
}

static double flush(double value, double least) {
  return std::abs(value) < least ? std::copysign(0, value) : value;
}

static std::vector<Cell> listPlaces(const FragmentLayout &layout) {
  std::vector<Cell> places;
  for (int lane : llvm::seq(1 << layout.laneBits.size()))
    for (int element : llvm::seq(layout.size()))
      places.push_back(layout.locate(lane, element));
  return places;
}

Multiplier::Factor::Factor(const MatrixInstruction &instruction,
                           const Fragment &fragment)
    : type(fragment.type), least(getLeast(instruction, type)),
      size(fragment.size()), words(size * getBits(type) / 32) {
  for (auto [bit, step] : llvm::enumerate(fragment.laneBits))
    if (step == Cell())
      copyBits |= 1U << bit;
  for (Cell place : listPlaces(fragment))
    places.push_back(place.row * instruction.k + place.column);
  matrix.resize(places.size());
}

const Thread *Multiplier::Factor::gather(llvm::ArrayRef<Thread *> lanes,
                                         int firstWord) {
  auto getWords = [&](size_t lane) {
    return llvm::ArrayRef(lanes[lane]->multiply.factorsAndSum)
        .slice(firstWord, words);
  };
  const int *place = places.data();
  for (size_t lane : llvm::seq(lanes.size())) {
    if ((lane & copyBits) != 0 && getWords(lane) != getWords(lane & ~copyBits))
      return lanes[lane];
    for (int element : llvm::seq(size))
      matrix[*place++] =
          flush(decode(type, getWords(lane).data(), element), least);
  }
  return nullptr;
}

Multiplier::Multiplier(const MatrixInstruction &instruction)
    : instruction(instruction), lhs(instruction, instruction.lhs),
      rhs(instruction, instruction.rhs), sums(listPlaces(instruction.sum)) {}

/// In f64 each step is an FMA. Narrower products are exact in a double, and
/// NVIDIA's sum is rounded once. AMD does not say how its is, so it is rounded
/// at each step, which no other order of the steps survives.
void Multiplier::accumulate(Thread &lane, int element, Cell place) const {
  const ptrdiff_t k = instruction.k;
  const double *left = &lhs.matrix[place.row * k];
  const double *right = &rhs.matrix[place.column * k];
  const uint32_t *words = &lane.multiply.factorsAndSum[lhs.words + rhs.words];
  if (instruction.isDouble()) {
    double sum = decode(ElementType::F64, words, element);
    for (ptrdiff_t step : llvm::seq(k))
      sum = std::fma(left[step], right[step], sum);
    std::memcpy(&lane.results[2L * element], &sum, sizeof(sum));
    return;
  }

  if (instruction.hasNarrowSum) {
    llvm::SmallVector<double, 32> products(k);
    std::transform(left, left + k, right, products.begin(), std::multiplies());
    lane.results[element] = std::bit_cast<uint32_t>(
        addNarrowly(std::bit_cast<float>(words[element]), products));
    return;
  }

  double dot = std::inner_product(left, left + k, right, 0.0);
  if (!isFloat(instruction.sum.type)) {
    lane.results[element] = words[element] + static_cast<int32_t>(dot);
    return;
  }
  double least = getLeast(instruction, ElementType::F32);
  double sum = flush(std::bit_cast<float>(words[element]), least);
  if (llvm::is_contained(instruction.units, MatrixUnit::Hopper))
    sum += dot;
  else
    for (ptrdiff_t step : llvm::seq(k))
      sum = static_cast<float>(sum + left[step] * right[step]);
  lane.results[element] =
      std::bit_cast<uint32_t>(static_cast<float>(flush(sum, least)));
}

const Thread *Multiplier::run(llvm::ArrayRef<Thread *> lanes) {
  if (const Thread *odd = lhs.gather(lanes, 0))
    return odd;
  if (const Thread *odd = rhs.gather(lanes, lhs.words))
    return odd;

  const Cell *place = sums.data();
  for (Thread *lane : lanes)
    for (int element : llvm::seq(instruction.sum.size()))
      accumulate(*lane, element, *place++);
  return nullptr;
}

void sim::loadMatrices(llvm::ArrayRef<Thread *> lanes) {
  for (auto [id, lane] : llvm::enumerate(lanes))
    for (size_t matrix : llvm::seq(lane->loadMatrices.count)) {
      auto read = [&](size_t row, size_t column) -> uint32_t {
        if (lane->loadMatrices.isTransposed != 0)
          std::swap(row, column);
        return lanes[8 * matrix + row]->loadMatrices.row[column];
      };
      size_t row = id / 4, column = id % 4 * 2;
      lane->results[matrix] = read(row, column) | read(row, column + 1) << 16;
    }
}
