//===- Warpgroup.cpp - The products of four subgroups ---------------------===//

#include "Warpgroup.h"

#include "Matrices.h"
#include "Misuse.h"

#include <bit>
#include <cstring>

using namespace tenon;
using namespace tenon::sim;
using llvm::Error;
using Reader = SharedMemory::Reader;

/// A product has so many rows, and takes so many bytes of the reduced axis.
constexpr uint32_t rows = 64, depthBytes = 32;
/// Its columns, and the lines of its factors, come in eights.
constexpr uint32_t eight = 8;

/// An f32 is truncated to TF32.
static double decodeOperand(ElementType type, Warpgroup::Words words,
                            uint32_t index) {
  if (type == ElementType::F32)
    words[index] &= ~0x1fffU;
  return decode(type, words.data(), static_cast<int>(index));
}

/// Holds the lines of `factor`, and decodes them: element `i` of step `k` goes
/// to `matrix[k * side + i]`.
Error Warpgroup::gather(const Product::Factor &factor, uint32_t side,
                        std::vector<double> &matrix) {
  constexpr uint64_t field = 0x3fff, fields = field | field << 16 | field << 32;
  if ((factor.descriptor & ~fields) != uint64_t{1} << 62)
    return misuse("starts a product with the descriptor {0:x}, which is not "
                  "one of swizzled lines",
                  factor.descriptor);
  auto getBytesAt = [&](int bit) -> uint32_t {
    return (factor.descriptor >> bit & field) * pieceBytes;
  };
  uint32_t start = getBytesAt(0), panel = getBytesAt(16), atom = getBytesAt(32);

  auto type = static_cast<ElementType>(factor.type);
  uint32_t bytes = getBytes(type), steps = depthBytes / bytes;
  bool isTransposed = factor.isTransposed != 0;
  uint32_t lines = isTransposed ? steps : side;
  uint32_t rowBytes = isTransposed ? side * bytes : depthBytes;
  matrix.resize(size_t{steps} * side);
  for (uint32_t line : llvm::seq(lines))
    for (uint32_t byte = 0; byte < rowBytes; byte += pieceBytes) {
      uint32_t address = start + line / eight * atom +
                         line % eight * lineBytes + byte / lineBytes * panel +
                         byte % lineBytes;
      if (byte == 0 || address % lineBytes == 0) {
        held.back().push_back(llvm::alignDown(address, lineBytes));
        if (Error error = shared.hold(held.back().back(), Reader::Product,
                                      firstSubgroup, subgroups))
          return error;
      }
      Words words;
      std::memcpy(words.data(), shared.at(swizzle(address)), pieceBytes);
      for (uint32_t index : llvm::seq(pieceBytes / bytes)) {
        uint32_t along = byte / bytes + index;
        matrix[isTransposed ? line * side + along : along * side + line] =
            decodeOperand(type, words, index);
      }
    }
  return Error::success();
}

/// Word `2 q + h` of lane `4 r + p` is at row `8 h + r` and step `4 q + p`.
void Warpgroup::gatherHeld(llvm::ArrayRef<Words> words) {
  lhs.resize(size_t{rows} * eight);
  for (auto [thread, own] : llvm::enumerate(words))
    for (uint32_t word : llvm::seq(4U)) {
      size_t lane = thread % lanes, step = size_t{word} / 2 * 4 + lane % 4;
      size_t row = thread / lanes * 16 + size_t{word} % 2 * eight + lane / 4;
      lhs[step * rows + row] = decodeOperand(ElementType::F32, own, word);
    }
}

/// The products are exact in a double, and each sum is rounded once.
template <typename Add>
static void multiply(llvm::ArrayRef<double> lhs, llvm::ArrayRef<double> rhs,
                     llvm::MutableArrayRef<uint32_t> sums, Add add) {
  size_t steps = lhs.size() / rows, n = sums.size() / rows;
  for (size_t left = 0; left < n; left += eight)
    for (size_t row = 0; row < rows; ++row) {
      std::array<double, eight> dots{};
      for (size_t step = 0; step < steps; ++step)
        for (size_t column = 0; column < eight; ++column)
          dots[column] +=
              lhs[step * rows + row] * rhs[step * n + left + column];
      for (size_t column = 0; column < eight; ++column)
        add(sums[row * n + left + column], dots[column]);
    }
}

/// For 8-bit floats, of which each byte is a step.
static void multiplyNarrowly(llvm::ArrayRef<double> lhs,
                             llvm::ArrayRef<double> rhs,
                             llvm::MutableArrayRef<uint32_t> sums) {
  size_t n = sums.size() / rows;
  for (auto [at, sum] : llvm::enumerate(sums)) {
    std::array<double, depthBytes> products;
    for (auto [step, product] : llvm::enumerate(products))
      product = lhs[step * rows + at / n] * rhs[step * n + at % n];
    sum = std::bit_cast<uint32_t>(
        addNarrowly(std::bit_cast<float>(sum), products));
  }
}

llvm::Expected<Warpgroup::Sums &> Warpgroup::find(uint32_t number) {
  for (Sums &sums : llvm::make_second_range(sumsByPlace))
    if (sums.number == number)
      return sums;
  return misuse("uses sums that a later product has replaced");
}

llvm::Expected<uint32_t> Warpgroup::start(const Product &product,
                                          llvm::ArrayRef<Words> words,
                                          uint32_t place) {
  if (!llvm::all_of(members, [](const Member &each) { return each.isFenced; }))
    return misuse("starts a group of products without a fence");
  if (product.sums == 0)
    sumsByPlace[place] = {0, product.n,
                          std::vector<uint32_t>(size_t{rows} * product.n)};
  llvm::Expected<Sums &> sums = find(product.sums);
  if (!sums)
    return sums.takeError();

  held.emplace_back();
  if (product.isHeld != 0)
    gatherHeld(words);
  else if (Error error = gather(product.lhs, rows, lhs))
    return error;
  if (Error error = gather(product.rhs, product.n, rhs))
    return error;
  auto type = static_cast<ElementType>(product.lhs.type);
  if (isFloat(type) && getBits(type) == 8)
    multiplyNarrowly(lhs, rhs, sums->words);
  else if (isFloat(type))
    multiply(lhs, rhs, sums->words, [](uint32_t &sum, double dot) {
      sum = std::bit_cast<uint32_t>(
          static_cast<float>(std::bit_cast<float>(sum) + dot));
    });
  else
    multiply(lhs, rhs, sums->words, [](uint32_t &sum, double dot) {
      sum += static_cast<int32_t>(dot);
    });
  return sums->number = ++started;
}

void Warpgroup::commit(int subgroup) {
  Member &member = getMember(subgroup);
  member.groups.push_back(started);
  member.isFenced = false;
}

void Warpgroup::wait(int subgroup, uint32_t pendingGroups) {
  Member &member = getMember(subgroup);
  for (; member.groups.size() > pendingGroups; member.groups.pop_front())
    member.awaited = member.groups.front();
  uint32_t over =
      std::ranges::min_element(members, {}, &Member::awaited)->awaited;
  for (; held.size() > started - over; held.pop_front())
    shared.release(held.front(), Reader::Product);
}

Error Warpgroup::read(Thread &thread) {
  thread.sums = own.data();
  if (thread.word == 0) {
    own.fill(0);
    return Error::success();
  }
  uint32_t member = thread.threadId / lanes % subgroups;
  if (thread.word > members[member].awaited)
    return misuse("reads sums before a wait for their product");
  llvm::Expected<Sums &> sums = find(thread.word);
  if (!sums)
    return sums.takeError();
  uint32_t lane = thread.threadId % lanes;
  for (uint32_t element : llvm::seq(sums->n / 2)) {
    uint32_t row = member * 16 + element / 2 % 2 * 8 + lane / 4;
    uint32_t column = element / 4 * 8 + lane % 4 * 2 + element % 2;
    own[element] = sums->words[row * sums->n + column];
  }
  return Error::success();
}
