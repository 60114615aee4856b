//===- MatrixInstruction.cpp - Which lane holds what ----------------------===//
//
// NVIDIA's layouts are those of the PTX ISA's "Matrix Fragments" sections.
// AMD's are those that its Matrix Instruction Calculator prints; that does not
// know CDNA4, whose are those of Composable Kernel.
//
//===----------------------------------------------------------------------===//

#include "tenon/Plan/MatrixInstruction.h"

#include "llvm/ADT/STLExtras.h"

using namespace tenon;
using llvm::StringRef;

Cell FragmentLayout::locate(int lane, int element) const {
  Cell place;
  for (auto [number, bits] :
       {std::pair(lane, &laneBits), std::pair(element, &elementBits)})
    for (auto [bit, step] : llvm::enumerate(*bits))
      if ((number >> bit & 1) != 0)
        place = {place.row + step.row, place.column + step.column};
  return place;
}

int FragmentLayout::getRunInRow() const {
  int run = 1;
  while (run < size() && locate(0, run) == Cell{0, run})
    run *= 2;
  return run;
}

namespace {
/// The bits of a number, lowest first.
struct Bits : llvm::SmallVector<Cell, 6> {
  Bits operator+(const Bits &higher) const {
    Bits joined = *this;
    joined.append(higher);
    return joined;
  }
};
} // namespace

/// The bits that count `count` steps.
static Bits steps(int count, Cell step) {
  Bits bits;
  for (int weight = 1; weight < count; weight *= 2)
    bits.push_back({weight * step.row, weight * step.column});
  return bits;
}

static Bits rows(int count, int apart = 1) { return steps(count, {apart, 0}); }
static Bits copies(int count) { return steps(count, {}); }
static Bits columns(int count, int apart = 1) {
  return steps(count, {0, apart});
}

/// Four lanes share 16 bytes of a row, a word each.
static MatrixInstruction mmaSync(StringRef name, ElementType type) {
  int run = 4 / getBytes(type);
  Bits lanes = columns(4, run) + rows(8);
  return {.name = name,
          .units = {MatrixUnit::Ampere},
          .operand = type,
          .m = 16,
          .n = 8,
          .k = 8 * run,
          .lhs = {lanes, columns(run) + rows(2, 8) + columns(2, 4 * run)},
          .rhs = {lanes, columns(run) + columns(2, 4 * run)},
          .sum = {columns(4, 2) + rows(8), columns(2) + rows(2, 8)}};
}

/// Each quarter of the lanes has a quarter of k, and four rows of the sum.
static MatrixInstruction mfma(StringRef name, ElementType type, int k,
                              std::initializer_list<MatrixUnit> units) {
  FragmentLayout factor = {rows(16) + columns(4, k / 4), columns(k / 4)};
  FragmentLayout sum = {columns(16) + rows(4, 4), rows(4)};
  return {name, units, type, 16, 16, k, factor, factor, sum};
}

static MatrixInstruction flushing(MatrixInstruction instruction) {
  instruction.flushesSubnormals = true;
  return instruction;
}

/// Both halves of the lanes have all of each factor, and every other row of the
/// sum.
static MatrixInstruction wmma3(StringRef name, ElementType type) {
  FragmentLayout factor = {rows(16) + copies(2), columns(16)};
  FragmentLayout sum = {columns(16) + rows(2), rows(8, 2)};
  return {name, {MatrixUnit::RDNA3}, type, 16, 16, 16, factor, factor, sum};
}

/// The halves of the lanes take turns at 8 bytes of a row.
static MatrixInstruction wmma4(StringRef name, ElementType type) {
  int run = 8 / getBytes(type);
  FragmentLayout factor = {rows(16) + columns(2, run),
                           columns(run) + columns(8 / run, 2 * run)};
  FragmentLayout sum = {columns(16) + rows(2, 8), rows(8)};
  return {name, {MatrixUnit::RDNA4}, type, 16, 16, 16, factor, factor, sum};
}

llvm::ArrayRef<MatrixInstruction> tenon::getMatrixInstructions() {
  using enum ElementType;
  using enum MatrixUnit;
  static const MatrixInstruction instructions[] = {
      mmaSync("mma.m16n8k16.f16", F16),
      mmaSync("mma.m16n8k16.bf16", BF16),
      mmaSync("mma.m16n8k32.s8", I8),
      mmaSync("mma.m16n8k8.tf32", F32),
      // AMD's have the names of LLVM's intrinsics, and maybe of a chip.
      mfma("mfma.f32.16x16x16f16", F16, 16, {CDNA1, CDNA3}),
      flushing(mfma("mfma.f32.16x16x16f16.gfx90a", F16, 16, {CDNA2})),
      mfma("mfma.f32.16x16x8bf16", BF16, 8, {CDNA1}),
      mfma("mfma.f32.16x16x16bf16.1k", BF16, 16, {CDNA3}),
      flushing(mfma("mfma.f32.16x16x16bf16.1k.gfx90a", BF16, 16, {CDNA2})),
      mfma("mfma.i32.16x16x16i8", I8, 16, {CDNA1, CDNA2}),
      mfma("mfma.i32.16x16x32.i8", I8, 32, {CDNA3}),
      mfma("mfma.f32.16x16x8.xf32", F32, 8, {CDNA3}),
      mfma("mfma.f32.16x16x32.f16", F16, 32, {CDNA4}),
      mfma("mfma.f32.16x16x32.bf16", BF16, 32, {CDNA4}),
      mfma("mfma.i32.16x16x64.i8", I8, 64, {CDNA4}),
      wmma3("wmma.f32.16x16x16.f16", F16),
      wmma3("wmma.f32.16x16x16.bf16", BF16),
      wmma3("wmma.i32.16x16x16.iu8", I8),
      wmma4("wmma.f32.16x16x16.f16.gfx12", F16),
      wmma4("wmma.f32.16x16x16.bf16.gfx12", BF16),
      wmma4("wmma.i32.16x16x16.iu8.gfx12", I8),
  };
  return instructions;
}

const MatrixInstruction *tenon::findMatrixInstruction(MatrixUnit unit,
                                                      ElementType type) {
  for (const MatrixInstruction &instruction : getMatrixInstructions())
    if (instruction.operand == type &&
        llvm::is_contained(instruction.units, unit))
      return &instruction;
  return nullptr;
}

const MatrixInstruction *tenon::findMatrixInstruction(StringRef name) {
  for (const MatrixInstruction &instruction : getMatrixInstructions())
    if (instruction.name == name)
      return &instruction;
  return nullptr;
}
