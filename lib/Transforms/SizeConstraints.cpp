//===- SizeConstraints.cpp - Builds a signature's sizes -------------------===//

#include "SizeConstraints.h"

#include "tenon/Transforms/DescribeOp.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tenon;
using Term = SizeConstraints::Term;
using Message = SizeConstraints::Message;
using Relation = Signature::Check::Relation;

static Message describeOverflow(Operation *op) {
  return {op, " overflows or divides by zero in computing an index"};
}

//===----------------------------------------------------------------------===//
// Terms
//===----------------------------------------------------------------------===//

Term SizeConstraints::add(TermInfo term) {
  terms.push_back(term);
  classes.grow(terms.size());
  return static_cast<Term>(terms.size() - 1);
}

Term SizeConstraints::addInputAxis(unsigned input, RankedTensorType type,
                                   unsigned axis) {
  Term size = add({.expr = signature.exprs.variable(variableCount++),
                   .input = input,
                   .axis = axis,
                   .rank = static_cast<unsigned>(type.getRank())});
  if (type.isDynamicDim(axis))
    return size;
  Term written = constant(type.getDimSize(axis));
  require(
      size, Relation::Equal, written,
      describe(size, {llvm::formatv(", but its type {0} needs ", type).str(),
                      written}));
  terms[getLeader(size)].classValue = type.getDimSize(axis);
  return size;
}

Term SizeConstraints::addIndexInput(unsigned input) {
  return add(
      {.expr = signature.exprs.variable(variableCount++), .input = input});
}

Term SizeConstraints::constant(int64_t value) {
  return add({.expr = signature.exprs.constant(value),
              .source = op,
              .classValue = value});
}

Term SizeConstraints::compute(ExprTable::Op kind, Term lhs, Term rhs) {
  std::optional<int64_t> left = getStaticValue(lhs),
                         right = getStaticValue(rhs);
  if (!left || !right)
    return add(
        {.expr = signature.exprs.binary(kind, get(lhs).expr, get(rhs).expr),
         .source = op});

  ExprTable table;
  Expr result = table.binary(kind, table.variable(0), table.variable(1));
  std::optional<int64_t> value = table.evaluate({*left, *right})[result];
  if (!value)
    reject(describeOverflow(op));
  return constant(value.value_or(0));
}

Term SizeConstraints::multiply(ArrayRef<Term> factors) {
  Term total = constant(1);
  for (Term factor : factors)
    total = compute(ExprTable::Op::Mul, total, factor);
  return total;
}

std::optional<int64_t> SizeConstraints::getStaticValue(Term term) const {
  return terms[getLeader(term)].classValue;
}

//===----------------------------------------------------------------------===//
// Messages
//===----------------------------------------------------------------------===//

Message SizeConstraints::describe(Term term, ArrayRef<Piece> rest) const {
  const TermInfo &info = get(term);
  Message message;
  if (!info.input) {
    message = {info.source, " gives the size ", term};
  } else {
    std::string input = signature.describeInput(*info.input);
    if (info.rank == 0)
      message = {input + " is ", term};
    else if (info.rank == 1)
      message = {input + " has ", term, " elements"};
    else if (info.rank == 2)
      message = {input + " has ", term, info.axis == 0 ? " rows" : " columns"};
    else
      message = {input + " has size ", term,
                 " on axis " + std::to_string(info.axis)};
  }
  llvm::append_range(message, rest);
  return message;
}

void SizeConstraints::reject(const Message &message) {
  if (std::exchange(failed, true))
    return;
  InFlightDiagnostic error = emitError(op->getLoc());
  for (const Piece &piece : message) {
    if (const auto *text = std::get_if<std::string>(&piece))
      error << *text;
    else if (const auto *term = std::get_if<Term>(&piece))
      error << getStaticValue(*term).value_or(0);
    else
      error << getWrittenName(std::get<Operation *>(piece));
  }
}

//===----------------------------------------------------------------------===//
// Requirements
//===----------------------------------------------------------------------===//

void SizeConstraints::require(Term lhs, Relation relation, Term rhs,
                              const Message &message) {
  std::optional<int64_t> left = getStaticValue(lhs),
                         right = getStaticValue(rhs);
  if (left && right) {
    if (relation == Relation::Equal ? *left == *right : *left <= *right)
      return;
    // A failure is left to the launch if its message needs a value from there.
    if (llvm::all_of(message, [&](const Piece &piece) {
          const auto *term = std::get_if<Term>(&piece);
          return !term || getStaticValue(*term);
        }))
      return reject(message);
  }

  Signature::Check check{get(lhs).expr, relation, get(rhs).expr};
  for (const Piece &piece : message) {
    if (const auto *text = std::get_if<std::string>(&piece))
      check.message.emplace_back(*text);
    else if (const auto *term = std::get_if<Term>(&piece))
      check.message.emplace_back(get(*term).expr);
    else
      check.message.emplace_back(describeOp(std::get<Operation *>(piece)));
  }
  signature.checks.push_back(std::move(check));
}

void SizeConstraints::requireEqual(Term expected, Term actual) {
  if (getLeader(expected) == getLeader(actual))
    return;
  // Blame the one that the caller can change.
  if (getStaticValue(actual) && !getStaticValue(expected))
    std::swap(expected, actual);

  Message message = describe(actual, {", but ", op, " needs ", expected});
  if (const TermInfo &model = get(expected); model.input)
    message.push_back(model.input == get(actual).input
                          ? " to match its axis " + std::to_string(model.axis)
                          : " to match input " + std::to_string(*model.input));
  require(expected, Relation::Equal, actual, message);

  std::optional<int64_t> value = getStaticValue(expected);
  terms[classes.join(getLeader(expected), getLeader(actual))].classValue =
      value;
}

void SizeConstraints::requireAtMost(Term lhs, Term rhs,
                                    const Message &message) {
  require(lhs, Relation::AtMost, rhs, message);
}

void SizeConstraints::requireValue(Term term) {
  require(term, Relation::Equal, term, describeOverflow(op));
}

void SizeConstraints::addProduct(Term whole, ArrayRef<Term> factors) {
  products.emplace_back(whole, Terms(factors));
}

//===----------------------------------------------------------------------===//
// Classes
//===----------------------------------------------------------------------===//

SizeId SizeConstraints::getId(Term term) {
  auto [entry, isNew] =
      idOfLeader.try_emplace(getLeader(term), signature.sizes.size());
  if (isNew) {
    std::optional<int64_t> fixed = getStaticValue(term);
    signature.sizes.push_back(
        {fixed ? signature.exprs.constant(*fixed) : get(term).expr,
         fixed.has_value()});
  }
  return entry->second;
}

void SizeConstraints::finish() {
  for (const auto &[whole, factors] : products)
    signature.products.push_back(
        {getId(whole), llvm::map_to_vector<4>(
                           factors, [&](Term term) { return getId(term); })});
}
