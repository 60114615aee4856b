//===- Npy.cpp - NumPy's file format --------------------------------------===//
//
// A file is the magic string, two version bytes, the length of the header (two
// bytes in version 1, four after that), the header, and the elements. The
// header is a Python dictionary:
//
//   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
//
//===----------------------------------------------------------------------===//

#include "Npy.h"

#include "Support.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/Regex.h"

using namespace tenon;
using namespace tenon::run;
using llvm::Expected;
using llvm::StringRef;

constexpr llvm::StringLiteral magic = "\x93NUMPY";
/// As in numpy.load.
constexpr uint32_t maxHeaderBytes = 10000;

/// Removes all that precedes the elements from `file`, and returns the header.
static Expected<StringRef> consumeHeader(StringRef &file) {
  if (file.starts_with("PK"))
    return fail("this is a zip archive, such as .npz; save one array as .npy");
  if (!file.consume_front(magic))
    return fail("this is not a .npy file");

  llvm::DataExtractor data(file, /*IsLittleEndian=*/true, /*AddressSize=*/0);
  llvm::DataExtractor::Cursor cursor(0);
  int major = data.getU8(cursor), minor = data.getU8(cursor);
  if (cursor && (major < 1 || major > 3 || minor != 0))
    return fail(".npy version {0}.{1} is not supported", major, minor);
  uint32_t length = major == 1 ? data.getU16(cursor) : data.getU32(cursor);
  if (cursor && length > maxHeaderBytes)
    return fail("the header is longer than {0} bytes", maxHeaderBytes);
  StringRef header = data.getBytes(cursor, length);
  if (llvm::errorToBool(cursor.takeError()))
    return fail("the file ends inside its header");
  file = file.drop_front(cursor.tell());
  return header;
}

/// What the one group of the regular expression `value` matches after `key`.
static Expected<StringRef> findField(StringRef header, StringRef key,
                                     StringRef value) {
  llvm::Regex regex(llvm::formatv("['\"]{0}['\"] *: *{1}", key, value).str());
  llvm::SmallVector<StringRef, 2> groups;
  if (!regex.match(header, &groups))
    return fail("the header has no usable '{0}'; Tenon reads plain arrays of "
                "numbers",
                key);
  return groups[1];
}

static Expected<tenon_dtype> parseDescriptor(StringRef descriptor,
                                             tenon_dtype expected) {
  StringRef name = descriptor.ltrim("<>|=");
  // ml_dtypes gives this one the kind of a float.
  if (name == "f1")
    return getDType(getInfo(ElementType::F8E5M2));
  if (name == "V1" && getInfo(expected).numpyDescriptor != name)
    return fail("the file holds 8-bit floats, but the argument is {0}",
                getInfo(expected).name);
  if (name == "V1")
    return expected;
  for (const ElementInfo &info : getTensorElementTypes()) {
    if (name == info.numpyDescriptor)
      return getDType(info);
    if (info.kind == ElementKind::Integer &&
        name == "u" + info.numpyDescriptor.drop_front().str())
      return tenon_dtype{TENON_DTYPE_UINT, getDType(info).bits, 1};
  }
  return fail("the element type '{0}' is not supported", descriptor);
}

static Expected<std::vector<int64_t>> parseShape(StringRef tuple) {
  llvm::SmallVector<StringRef> fields;
  llvm::SplitString(tuple, fields, ", ");
  std::vector<int64_t> shape(fields.size());
  for (auto [field, size] : llvm::zip_equal(fields, shape))
    // Python 2 wrote 3 as "3L".
    if (field.rtrim('L').getAsInteger(10, size) || size < 0)
      return fail("the header has the invalid shape ({0})", tuple);
  return shape;
}

static Expected<Array> describeArray(StringRef header, StringRef descriptor,
                                     tenon_dtype expected) {
  Expected<tenon_dtype> dtype = parseDescriptor(descriptor, expected);
  if (!dtype)
    return dtype.takeError();
  Expected<StringRef> order =
      findField(header, "fortran_order", "(True|False)");
  if (!order)
    return order.takeError();
  Expected<StringRef> tuple = findField(header, "shape", R"(\(([^)]*)\))");
  if (!tuple)
    return tuple.takeError();
  Expected<std::vector<int64_t>> shape = parseShape(*tuple);
  if (!shape)
    return shape.takeError();
  return Array::describe(*dtype, *shape,
                         *order == "True" ? Array::Order::ColumnMajor
                                          : Array::Order::RowMajor);
}

static void swapByteOrder(Array &array) {
  size_t width = array.getElementBytes();
  for (auto rest = array.getBytes(); !rest.empty();
       rest = rest.drop_front(width))
    std::ranges::reverse(rest.take_front(width));
}

Expected<Array> run::decodeNpy(StringRef file, tenon_dtype expected) {
  Expected<StringRef> header = consumeHeader(file);
  if (!header)
    return header.takeError();
  Expected<StringRef> descriptor =
      findField(*header, "descr", R"(['"]([^'"]*)['"])");
  if (!descriptor)
    return descriptor.takeError();
  Expected<Array> array = describeArray(*header, *descriptor, expected);
  if (!array)
    return array;

  if (file.size() != array->getByteCount())
    return fail("the header promises {0} bytes of data, but {1} follow it",
                array->getByteCount(), file.size());
  if (llvm::Error error = array->allocate())
    return error;
  llvm::copy(file, array->getBytes().begin());
  if (descriptor->starts_with(">"))
    swapByteOrder(*array);
  return array;
}

std::string run::encodeNpyHeader(const Array &array) {
  tenon_dtype dtype = array.getDType();
  std::string header = llvm::formatv(
      "{{'descr': '{0}{1}', 'fortran_order': False, 'shape': ({2}{3}), }",
      dtype.bits == 8 ? '|' : '<', getInfo(dtype).numpyDescriptor,
      llvm::iterator_range(array.getShape()),
      array.getShape().size() == 1 ? "," : "");

  // Spaces and a newline pad the header, so that the elements are aligned.
  constexpr size_t prefixBytes = magic.size() + 4;
  header.resize(
      llvm::alignTo(prefixBytes + header.size() + 1, 64) - prefixBytes, ' ');
  header.back() = '\n';

  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  os << magic << '\1' << '\0';
  llvm::support::endian::write<uint16_t>(os, header.size(),
                                         llvm::endianness::little);
  os << header;
  return bytes;
}
