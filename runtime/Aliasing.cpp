//===- Aliasing.cpp - Which operands may share memory ---------------------===//

#include "Aliasing.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>

using namespace tenon;
using llvm::ArrayRef;
using llvm::Error;
using Kind = KernelArgument::Kind;

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

static Error cannotReplace(InPlace pair, const CheckedCall &call,
                           const llvm::Twine &cause) {
  return invalid("{0} cannot replace {1} in place: {2}",
                 call.outputs[pair.result].name, call.inputs[pair.input].name,
                 cause.str());
}

static std::optional<std::string> findDifference(const PlannedOperand &output,
                                                 const PlannedOperand &input) {
  if (!input.isTensor)
    return "the input is a scalar";
  if (input.isSettled)
    return "the input is declared settled";
  if (output.type != input.type)
    return llvm::formatv("their types are {0} and {1}", getName(output.type),
                         getName(input.type));
  if (output.sizes != input.sizes)
    return llvm::formatv("their shapes are [{0}] and [{1}]",
                         llvm::iterator_range(output.sizes),
                         llvm::iterator_range(input.sizes));
  for (auto [axis, size] : llvm::enumerate(output.sizes))
    if (size > 1 && output.strides[axis] != input.strides[axis] &&
        !output.footprint.isEmpty())
      return llvm::formatv("their strides on axis {0} are {1} and {2}", axis,
                           output.strides[axis], input.strides[axis]);
  return std::nullopt;
}

static llvm::Expected<InPlace> readInPlace(tenon_in_place declared,
                                           const CheckedCall &call) {
  if (declared.output >= call.outputs.size() ||
      declared.input >= call.inputs.size())
    return invalid("output {0} is declared to replace input {1}, but the "
                   "program has {2} output(s) and {3} input(s)",
                   declared.output, declared.input, call.outputs.size(),
                   call.inputs.size());
  InPlace pair{static_cast<unsigned>(declared.output),
               static_cast<unsigned>(declared.input)};
  if (std::optional<std::string> difference =
          findDifference(call.outputs[pair.result], call.inputs[pair.input]))
    return cannotReplace(pair, call, *difference);
  return pair;
}

llvm::Expected<std::vector<InPlace>>
tenon::listInPlace(ArrayRef<tenon_in_place> declared, const CheckedCall &call) {
  std::vector<tenon_in_place> all = declared;
  for (auto [index, output] : llvm::enumerate(call.outputs))
    if (output.inPlace)
      all.push_back({index, *output.inPlace});
  std::vector<InPlace> pairs;
  for (tenon_in_place pair : all)
    if (Error error = readInPlace(pair, call).moveInto(pairs.emplace_back()))
      return error;
  return pairs;
}

static bool takes(const KernelLaunch &launch, Kind kind, unsigned index) {
  return llvm::any_of(launch.arguments, [&](const KernelArgument &argument) {
    return argument.kind == kind && argument.index == index;
  });
}

Error tenon::checkInPlace(InPlace pair, const CheckedCall &call,
                          const Recipe &recipe) {
  // The compiler has ordered the kernels for this.
  if (call.outputs[pair.result].inPlace == pair.input)
    return Error::success();
  std::optional<size_t> writer;
  for (auto [index, launch] : llvm::enumerate(recipe.launches)) {
    if (!writer && takes(launch, Kind::Output, pair.result))
      writer = index;
    if (!writer || !takes(launch, Kind::Input, pair.input))
      continue;
    if (index > *writer)
      return cannotReplace(pair, call,
                           llvm::formatv("kernel {0} still reads the input "
                                         "after kernel {1} writes the output",
                                         index, *writer));
    if (!llvm::is_contained(recipe.inPlace, pair))
      return cannotReplace(pair, call,
                           "the kernel that writes the output reads the input "
                           "at other indices too");
  }
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Launching
//===----------------------------------------------------------------------===//

namespace {
enum class Role : uint8_t { Input, Output, Workspace };

/// An operand at its address.
struct Occupant {
  uintptr_t begin, end, address;
  const PlannedOperand *operand;
  Role role;
  unsigned index;
};
} // namespace

/// Of two whose bounds intersect, `second` comes later in the call.
static Error checkPair(const Occupant &first, const Occupant &second,
                       ArrayRef<InPlace> allowed) {
  if (second.role == Role::Input)
    return Error::success();
  bool replaces = first.role == Role::Input && second.role == Role::Output &&
                  first.address == second.address;
  if (replaces &&
      llvm::is_contained(allowed, InPlace{second.index, first.index}))
    return Error::success();

  Overlap overlap = first.operand->footprint.overlaps(
      first.address, second.operand->footprint, second.address);
  if (overlap == Overlap::No)
    return Error::success();
  if (overlap == Overlap::Maybe)
    return invalid("{0} may overlap {1}: their strides are too intricate to "
                   "rule it out",
                   second.operand->name, first.operand->name);
  return invalid("{0} overlaps {1} in memory{2}", second.operand->name,
                 first.operand->name,
                 replaces ? ", and was not planned to replace it" : "");
}

Error tenon::checkOverlaps(const BoundOperands &inputs,
                           const BoundOperands &outputs,
                           const BoundOperands &workspace,
                           ArrayRef<InPlace> allowed) {
  for (auto [result, input] : allowed)
    if (const PlannedOperand &output = outputs.operands[result];
        output.inPlace == input && !output.footprint.isEmpty() &&
        outputs.addresses[result] != inputs.addresses[input])
      return invalid("the program declares that {0} replaces {1} in place, so "
                     "both must be the same memory",
                     output.name, inputs.operands[input].name);

  llvm::SmallVector<Occupant, 32> occupants;
  auto add = [&](const BoundOperands &bound, Role role) {
    for (unsigned index = 0; index < bound.operands.size(); ++index) {
      const PlannedOperand &operand = bound.operands[index];
      if (operand.footprint.isEmpty())
        continue;
      auto address = std::bit_cast<uintptr_t>(bound.addresses[index]);
      auto [begin, end] = operand.footprint.getBounds(address);
      occupants.emplace_back(begin, end, address, &operand, role, index);
    }
  };
  add(inputs, Role::Input);
  add(outputs, Role::Output);
  add(workspace, Role::Workspace);
  std::ranges::sort(occupants, {}, &Occupant::begin);

  for (ArrayRef<Occupant> rest = occupants; !rest.empty();) {
    const Occupant &lowest = rest.consume_front();
    for (const Occupant &other : rest) {
      if (other.begin >= lowest.end)
        break;
      auto [first, second] =
          std::ranges::minmax(lowest, other, {}, [](const Occupant &each) {
            return std::pair(each.role, each.index);
          });
      if (Error error = checkPair(first, second, allowed))
        return error;
    }
  }
  return Error::success();
}
