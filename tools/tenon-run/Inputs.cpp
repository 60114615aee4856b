//===- Inputs.cpp - What --input gives a program --------------------------===//

#include "Inputs.h"

#include "Npy.h"
#include "Support.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

#include <random>

using namespace tenon;
using namespace tenon::run;
using llvm::APFloat;
using llvm::Expected;
using llvm::StringRef;

//===----------------------------------------------------------------------===//
// One input
//===----------------------------------------------------------------------===//

static bool isShape(StringRef text) {
  return llvm::Regex("^([0-9]+x)*(i|f|bf)[0-9]+(E[0-9]M[0-9][A-Z]*)?$")
      .match(text);
}

static Expected<Array> readShape(StringRef text) {
  llvm::SmallVector<StringRef> fields;
  text.split(fields, 'x');
  StringRef typeName = fields.pop_back_val();
  std::optional<tenon_dtype> dtype = parseDType(typeName);
  if (!dtype)
    return fail("the element type {0} is not supported", typeName);
  std::vector<int64_t> shape(fields.size());
  for (auto [field, size] : llvm::zip_equal(fields, shape))
    if (field.getAsInteger(10, size))
      return fail("the size {0} is too large", field);
  return Array::describe(*dtype, shape);
}

static bool isScalar(StringRef text) {
  double ignored = 0;
  return text == "true" || text == "false" || !text.getAsDouble(ignored) ||
         llvm::Regex("^[-+]?[0-9.]+[eE][-+]?[0-9]+$").match(text);
}

bool run::namesFile(StringRef text) {
  return !isScalar(text) && !isShape(text);
}

static Expected<uint64_t> parseFloat(StringRef text, tenon_dtype dtype) {
  if (text.starts_with("-") && !hasSign(dtype))
    return fail("the argument's type has no negative numbers");
  APFloat value(*getSemantics(dtype));
  std::optional<APFloat::opStatus> status = llvm::expectedToOptional(
      value.convertFromString(text, APFloat::rmNearestTiesToEven));
  if (!status || (*status & APFloat::opOverflow) != 0)
    return fail("expected a number that fits the argument's type");
  return value.bitcastToAPInt().getZExtValue();
}

/// The bits of `text` as a value of type `dtype`.
static Expected<uint64_t> parseScalar(StringRef text, tenon_dtype dtype) {
  if (getSemantics(dtype))
    return parseFloat(text, dtype);
  if (dtype.code == TENON_DTYPE_BOOL) {
    if (!llvm::is_contained({"true", "false", "1", "0"}, text))
      return fail("expected true or false");
    return text == "true" || text == "1";
  }
  // Types are signless, so both readings of the bits are in range.
  text.consume_front("+");
  if (int64_t value = 0;
      !text.getAsInteger(10, value) && llvm::isIntN(dtype.bits, value))
    return value;
  if (uint64_t value = 0;
      !text.getAsInteger(10, value) && llvm::isUIntN(dtype.bits, value))
    return value;
  return fail("expected an integer of {0} bits", int{dtype.bits});
}

static Expected<Array> readScalar(StringRef text, tenon_dtype dtype) {
  Expected<uint64_t> bits = parseScalar(text, dtype);
  if (!bits)
    return bits.takeError();
  if (dtype.code == TENON_DTYPE_INT && !text.starts_with("-") &&
      !llvm::isUIntN(dtype.bits - 1, *bits))
    dtype.code = TENON_DTYPE_UINT;
  Array array = llvm::cantFail(Array::describe(dtype, {}));
  if (llvm::Error error = array.allocate())
    return error;
  array.setElement(0, *bits);
  return array;
}

static Expected<Array> readFile(StringRef path, tenon_dtype expected) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (file)
    return decodeNpy((*file)->getBuffer(), expected);
  return fail("cannot read the file: {0}{1}", file.getError().message(),
              path.ends_with(".npy") ? ""
                                     : " (an input is a .npy file, a shape "
                                       "such as 4x8xf32, or a number)");
}

static Expected<Array> readInput(StringRef text,
                                 const tenon_parameter &parameter) {
  if (namesFile(text))
    return readFile(text, parameter.dtype);
  if (isScalar(text))
    return readScalar(text, parameter.dtype);
  if (parameter.kind != TENON_PARAMETER_TENSOR)
    return fail("the argument is a scalar, so it needs a value, not a shape");
  return readShape(text);
}

//===----------------------------------------------------------------------===//
// All inputs
//===----------------------------------------------------------------------===//

static llvm::ArrayRef<int64_t> getShape(const tenon_parameter &parameter) {
  return {parameter.shape, static_cast<size_t>(parameter.ndim)};
}

static bool isStaticTensor(const tenon_parameter &parameter) {
  return parameter.kind == TENON_PARAMETER_TENSOR &&
         !llvm::is_contained(getShape(parameter), TENON_DYNAMIC_SIZE);
}

Expected<std::vector<Array>>
run::readInputs(const tenon_program *program,
                llvm::ArrayRef<std::string> texts) {
  std::vector<tenon_parameter> parameters;
  for (size_t i = 0; i < tenon_program_get_input_count(program); ++i)
    parameters.push_back(*tenon_program_get_input(program, i));

  size_t count = parameters.size();
  size_t required = count - llvm::count_if(parameters, isStaticTensor);
  bool givesAll = texts.size() == count;
  if (!givesAll && texts.size() != required)
    return fail("the program has {0} input{1}, but got {2} --input{3}", count,
                count == 1 ? "" : "s", texts.size(),
                required == count ? ""
                                  : "; give them all, or leave out all tensors "
                                    "of static shape");

  std::vector<Array> arrays;
  for (auto [index, parameter] : llvm::enumerate(parameters)) {
    bool isGiven = givesAll || !isStaticTensor(parameter);
    StringRef text = isGiven ? StringRef(texts.consume_front()) : "random";
    Expected<Array> array =
        isGiven ? readInput(text, parameter)
                : Array::describe(parameter.dtype, getShape(parameter));
    if (!array)
      return fail("input {0} ('{1}'): {2}", index, text,
                  llvm::toString(array.takeError()));
    arrays.push_back(std::move(*array));
  }
  // A result is written in row-major order, and has its input's if in place.
  for (size_t i = 0; i < tenon_program_get_output_count(program); ++i)
    if (ptrdiff_t input = tenon_program_get_replaced_input(program, i);
        input >= 0)
      if (llvm::Error error = arrays[input].makeRowMajor())
        return error;
  return arrays;
}

//===----------------------------------------------------------------------===//
// Random data
//===----------------------------------------------------------------------===//

/// The bits of a standard normal float, a small integer or a boolean.
static uint64_t drawElement(tenon_dtype dtype, Booleans booleans,
                            std::mt19937 &random) {
  if (dtype.code == TENON_DTYPE_BOOL)
    return booleans == Booleans::Random ? random() % 2 : 0;
  if (!getSemantics(dtype))
    return std::uniform_int_distribution<int64_t>(-8, 8)(random);
  return encodeFloat(dtype, std::normal_distribution<double>()(random));
}

llvm::Error run::fillRandomly(llvm::MutableArrayRef<Array> arrays,
                              Booleans booleans) {
  for (auto [index, array] : llvm::enumerate(arrays)) {
    if (array.isAllocated())
      continue;
    if (llvm::Error error = array.allocate())
      return error;
    array.markRandom();

    // Picking from a pool is far quicker than rounding a float for each
    // element.
    std::mt19937 random(index);
    tenon_dtype dtype = array.getDType();
    std::vector<uint64_t> pool(1 << 16);
    for (uint64_t &bits : pool)
      bits = drawElement(dtype, booleans, random);
    bool isSigned = hasSign(dtype);
    // Floats that repeat get a random sign, or the pool's mean would add up.
    for (int64_t i = 0, count = array.getElementCount(); i < count; ++i) {
      uint64_t draw = random(), bits = pool[draw % pool.size()];
      // In the place of -0, some types have NaN.
      if (i >= std::ssize(pool) && isSigned && bits != 0)
        bits ^= (draw >> 31) << (dtype.bits - 1);
      array.setElement(i, bits);
    }
  }
  return llvm::Error::success();
}
