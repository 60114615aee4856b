//===- Generator.h - One family of kernels ----------------------*- C++ -*-===//
//
// A family has an attribute that says how it runs a kernel, a folder here, and
// a line in Families.cpp. Nothing else knows it by name.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_GENERATOR_H
#define TENON_CODEGEN_GENERATORS_GENERATOR_H

#include "Cost/Model.h"
#include "Cost/Resources.h"
#include "Generators/Verifier.h"

namespace tenon {

class Launches;

/// Takes a generator's candidates, and keeps the best.
class Search {
public:
  /// Returns about its nanoseconds. The schedule may be illegal, as long as it
  /// can be counted. Among those of one generator, `bias` multiplies its time.
  virtual double offer(mlir::Attribute schedule, double bias = 1) = 0;
  /// A candidate that takes longer than this need not be offered.
  virtual double getBound() const = 0;
  /// Whether some generator has had a legal schedule already.
  virtual bool hasChoice() const = 0;
  /// Whether timings will choose. Then a generator offers what it can run, even
  /// if it would otherwise leave the kernel to another.
  virtual bool isThorough() const = 0;

protected:
  ~Search() = default;
};

/// A schedule that differs from another in the field with this index.
struct Neighbour {
  size_t field;
  mlir::Attribute schedule;
};
using Neighbours = llvm::SmallVector<Neighbour>;

/// It is made for one kernel, whether or not it can run that.
class Generator {
public:
  Generator(const Fusion &fusion, const Target &target)
      : fusion(fusion), target(target),
        context(fusion.stores.front().access.tensor.getContext()) {}
  virtual ~Generator() = default;

  virtual void listCandidates(Search &search) const = 0;
  virtual bool verify(Verifier &check, mlir::Attribute schedule) const = 0;
  /// For all of the kernel's launches.
  virtual Resources count(mlir::Attribute schedule, Pick pick) const = 0;
  /// The largest number that the kernel computes besides the fusion's offsets
  /// and sizes, before it is rounded up to whole tiles. It saturates.
  virtual uint64_t getLargestIndex(mlir::Attribute schedule) const = 0;
  virtual void emit(Launches &launches, mlir::Attribute schedule) const = 0;
  /// For tuning, legal or not. There are none if the time depends on the data.
  virtual Neighbours listNeighbours(mlir::Attribute schedule) const = 0;

protected:
  /// The partial results of so many splits.
  uint64_t countPartials(int splits) const {
    return llvm::SaturatingMultiply<uint64_t>(fusion.countOutputs().max(),
                                              splits);
  }

  const Fusion &fusion;
  const Target &target;
  mlir::MLIRContext *context;
};

/// The same, in terms of the family's own attribute.
template <typename ScheduleAttr, typename Base = Generator>
class GeneratorOf : public Base {
public:
  using Base::Base;
  using Schedule = ScheduleAttr;

private:
  virtual bool verify(Verifier &check, Schedule s) const = 0;
  virtual Resources count(Schedule s, Pick pick) const = 0;
  virtual uint64_t getLargestIndex(Schedule s) const = 0;
  virtual void emit(Launches &launches, Schedule s) const = 0;
  virtual Neighbours listNeighbours(Schedule s) const = 0;

  bool verify(Verifier &check, mlir::Attribute s) const final {
    return verify(check, mlir::cast<Schedule>(s));
  }
  Resources count(mlir::Attribute s, Pick pick) const final {
    return count(mlir::cast<Schedule>(s), pick);
  }
  uint64_t getLargestIndex(mlir::Attribute s) const final {
    return getLargestIndex(mlir::cast<Schedule>(s));
  }
  void emit(Launches &launches, mlir::Attribute s) const final {
    emit(launches, mlir::cast<Schedule>(s));
  }
  Neighbours listNeighbours(mlir::Attribute s) const final {
    return listNeighbours(mlir::cast<Schedule>(s));
  }
};

/// How a family's kernels go through their operands.
enum class Kind : uint8_t {
  /// Each thread reads its own elements. These run any reduction.
  Stream,
  /// Products whose schedules suit the size that they were chosen for.
  Product,
  /// Products in tiles, whose schedules also serve the sizes around.
  Tiles,
  /// Two products around a softmax. No other kind runs these, and they nothing
  /// else.
  Attention,
};

struct Family {
  mlir::TypeID schedule;
  Kind kind;
  std::unique_ptr<Generator> (*make)(const Fusion &, const Target &);
  bool runsPreludes = false;
  /// Whether it also takes a product of one row, if that decodes its matrix.
  bool runsMatvecs = false;
  /// Whether it can sum in the order of Chunks.h.
  bool runsChunks = false;
};

/// In the order in which they are searched.
llvm::ArrayRef<Family> getFamilies();
/// Null if `schedule` is none.
const Family *findFamily(mlir::Attribute schedule);

/// The generator of a legal schedule.
inline std::unique_ptr<Generator> makeGenerator(mlir::Attribute schedule,
                                                const Fusion &fusion,
                                                const Target &target) {
  return findFamily(schedule)->make(fusion, target);
}

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_GENERATOR_H
