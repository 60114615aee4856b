//===- MatrixInstruction.cpp - Which lane holds what ----------------------===//
//
// NVIDIA's layouts are those of the PTX ISA's "Matrix Fragments" sections.
// AMD's are those that its Matrix Instruction Calculator prints; that does not
// know CDNA4, whose are those of Composable Kernel, as is that of f64.
//
//===----------------------------------------------------------------------===//

#include "tenon/Plan/MatrixInstruction.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/StringSaver.h"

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

using Units = std::initializer_list<MatrixUnit>;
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

/// Both factors have `type`, and f32 is rounded to TF32.
static MatrixInstruction describe(StringRef name, Units units, ElementType type,
                                  const FragmentLayout &lhs,
                                  const FragmentLayout &rhs,
                                  const FragmentLayout &sum) {
  using enum ElementType;
  auto getLast = [](const FragmentLayout &layout) {
    return layout.locate(~0, ~0);
  };
  ElementType wide = type == F64 ? F64 : isFloat(type) ? F32 : I32;
  return {.name = name,
          .units = units,
          .m = getLast(sum).row + 1,
          .n = getLast(sum).column + 1,
          .k = getLast(lhs).column + 1,
          .lhs = {lhs, type},
          .rhs = {rhs, type},
          .sum = {sum, wide},
          .roundsToTF32 = type == F32};
}

/// Four lanes share a row, a word each. The larger shapes repeat that 8 rows
/// down and 4 words on.
static MatrixInstruction mmaSync(StringRef name, ElementType type, int m, int k,
                                 Units units) {
  int run = Fragment{{}, type}.countPerWord();
  Bits lanes = columns(4, run) + rows(8);
  Bits down = rows(m / 8, 8), on = columns(k / (4 * run), 4 * run);
  return describe(name, units, type, {lanes, columns(run) + down + on},
                  {lanes, columns(run) + on},
                  {columns(4, 2) + rows(8), columns(2) + down});
}

/// Each quarter of the lanes has a quarter of k, and four rows of the sum: in
/// f64 every fourth, and otherwise neighbours.
static MatrixInstruction mfma(StringRef name, ElementType type, int k,
                              Units units) {
  FragmentLayout factor = {rows(16) + columns(4, k / 4), columns(k / 4)};
  FragmentLayout sum = {columns(16) + rows(4, 4), rows(4)};
  if (type == ElementType::F64)
    sum = {columns(16) + rows(4), rows(4, 4)};
  return describe(name, units, type, factor, factor, sum);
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
  return describe(name, {MatrixUnit::RDNA3}, type, factor, factor, sum);
}

/// The halves of the lanes take turns at 8 bytes of a row.
static MatrixInstruction wmma4(StringRef name, ElementType type) {
  int run = 8 / getBytes(type);
  FragmentLayout factor = {rows(16) + columns(2, run),
                           columns(run) + columns(8 / run, 2 * run)};
  FragmentLayout sum = {columns(16) + rows(2, 8), rows(8)};
  return describe(name, {MatrixUnit::RDNA4}, type, factor, factor, sum);
}

static MatrixInstruction narrow(MatrixInstruction instruction) {
  instruction.hasNarrowSum = true;
  return instruction;
}

/// Appends `shape` for each pair of 8-bit floats: those of its own family, with
/// 4 or 5 bits of exponent. Its name has a place for each, which `words` fill.
static void addFloat8(std::vector<MatrixInstruction> &instructions,
                      MatrixInstruction shape, std::array<StringRef, 2> words) {
  using enum ElementType;
  static llvm::BumpPtrAllocator names;
  std::string pattern = shape.name.str();
  ElementType types[] = {shape.lhs.type,
                         shape.lhs.type == F8E4M3FN ? F8E5M2 : F8E5M2FNUZ};
  for (int lhs : {0, 1})
    for (int rhs : {0, 1}) {
      shape.name = llvm::StringSaver(names).save(
          llvm::formatv(pattern.c_str(), words[lhs], words[rhs]).str());
      shape.lhs.type = types[lhs];
      shape.rhs.type = types[rhs];
      instructions.push_back(shape);
    }
}

static std::vector<MatrixInstruction> listInstructions() {
  using enum ElementType;
  using enum MatrixUnit;
  std::vector<MatrixInstruction> instructions = {
      mmaSync("mma.m16n8k16.f16", F16, 16, 16, {Ampere, Hopper}),
      mmaSync("mma.m16n8k16.bf16", BF16, 16, 16, {Ampere, Hopper}),
      mmaSync("mma.m16n8k32.s8", I8, 16, 32, {Ampere, Hopper}),
      mmaSync("mma.m16n8k8.tf32", F32, 16, 8, {Ampere, Hopper}),
      // Hopper runs the first at half its rate.
      mmaSync("mma.m8n8k4.f64", F64, 8, 4, {Ampere}),
      mmaSync("mma.m16n8k8.f64", F64, 16, 8, {Hopper}),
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
      mfma("mfma.f64.16x16x4f64", F64, 4, {CDNA2, CDNA3, CDNA4}),
      wmma3("wmma.f32.16x16x16.f16", F16),
      wmma3("wmma.f32.16x16x16.bf16", BF16),
      wmma3("wmma.i32.16x16x16.iu8", I8),
      wmma4("wmma.f32.16x16x16.f16.gfx12", F16),
      wmma4("wmma.f32.16x16x16.bf16.gfx12", BF16),
      wmma4("wmma.i32.16x16x16.iu8.gfx12", I8),
  };
  addFloat8(instructions,
            narrow(mmaSync("mma.m16n8k32.f32.{}.{}.f32", F8E4M3FN, 16, 32,
                           {Ampere, Hopper})),
            {"e4m3", "e5m2"});
  for (const MatrixInstruction &shape :
       {mfma("mfma.f32.16x16x32.{}.{}", F8E4M3FNUZ, 32, {CDNA3}),
        mfma("mfma.f32.16x16x32.{}.{}.gfx950", F8E4M3FN, 32, {CDNA4}),
        wmma4("wmma.f32.16x16x16.{}.{}", F8E4M3FN)})
    addFloat8(instructions, shape, {"fp8", "bf8"});
  return instructions;
}

llvm::ArrayRef<MatrixInstruction> tenon::getMatrixInstructions() {
  static const std::vector<MatrixInstruction> instructions = listInstructions();
  return instructions;
}

bool MatrixInstruction::isUsedOn(const Target &target) const {
  return llvm::is_contained(units, target.matrixUnit) &&
         (!isDouble() || target.speed.doubleMatrixGigaflops > 0) &&
         (!isFloat8() || target.float8 != Float8::None);
}

const MatrixInstruction *tenon::findMatrixInstruction(const Target &target,
                                                      ElementType lhs,
                                                      ElementType rhs,
                                                      ElementType sum) {
  for (const MatrixInstruction &instruction : getMatrixInstructions())
    if (instruction.lhs.type == lhs && instruction.rhs.type == rhs &&
        instruction.sum.type == sum && instruction.isUsedOn(target))
      return &instruction;
  return nullptr;
}

const MatrixInstruction *tenon::findMatrixInstruction(StringRef name) {
  for (const MatrixInstruction &instruction : getMatrixInstructions())
    if (instruction.name == name)
      return &instruction;
  return nullptr;
}
