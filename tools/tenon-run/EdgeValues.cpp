//===- EdgeValues.cpp - Inputs that random data never gives ---------------===//

#include "EdgeValues.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

#include <cmath>
#include <cstring>
#include <random>
#include <set>

using namespace tenon;
using namespace tenon::run;
using llvm::ArrayRef;
using llvm::Error;

namespace {

/// Which elements take edge values.
enum class Place : uint8_t {
  All,
  Few,    ///< Of one input at a time, lest another's NaN hide this one's.
  First,  ///< The first `count`. The others are zero, as for those below.
  Corner, ///< The first `count` along each axis.
  Last,
};

struct EdgeSet {
  llvm::StringLiteral name;
  /// For an integer the infinities stand for its extremes, and NaN for -1.
  std::vector<double> values;
  Place place = Place::All;
  int64_t count = 0;
};

} // namespace

static std::vector<EdgeSet> getEdgeSets() {
  constexpr double inf = INFINITY, nan = NAN;
  using enum Place;
  return {
      {"only zeros", {0}},
      {"only negative zeros", {-0.0}},
      {"zeros of both signs", {0, -0.0}},
      {"only ones", {1}},
      {"ties", {-1, 0, 1}},
      {"halves", {-2.5, -1.5, -0.5, 0.5, 1.5, 2.5}},
      {"only infinity or the largest integer", {inf}},
      {"only -infinity or the smallest integer", {-inf}},
      {"all kinds of edge values", {0, -0.0, 1, -1, inf, -inf, nan}},
      {"a few zeros", {0, -0.0}, Few},
      {"a few NaNs", {nan}, Few},
      {"a few infinities or extreme integers", {inf, -inf}, Few},
      {"a single one, at the end", {1}, Last},
      // A count of these wraps to zero.
      {"256 ones", {1}, First, 1 << 8},
      {"256 ones along each axis", {1}, Corner, 1 << 8},
      {"65536 ones", {1}, First, 1 << 16},
      {"65536 ones along each axis", {1}, Corner, 1 << 16},
  };
}

static uint64_t encodeEdge(tenon_dtype dtype, double value) {
  if (getSemantics(dtype))
    return encodeFloat(dtype, value);
  if (dtype.code == TENON_DTYPE_BOOL)
    return value > 0;
  if (std::isinf(value))
    return value > 0 ? llvm::maxIntN(dtype.bits) : llvm::minIntN(dtype.bits);
  return std::isnan(value) ? -1 : std::lround(value);
}

static bool isInCorner(ArrayRef<int64_t> shape, int64_t position,
                       int64_t side) {
  return llvm::all_of(llvm::reverse(shape), [&](int64_t size) {
    return std::exchange(position, position / size) % size < side;
  });
}

static void fill(const Array &array, const EdgeSet &set, std::mt19937 &random) {
  std::vector<uint64_t> choices;
  for (double value : set.values)
    choices.push_back(encodeEdge(array.getDType(), value));
  int64_t count = array.getElementCount();
  auto put = [&](int64_t position, bool isEdge = true) {
    array.setElement(position, isEdge ? choices[random() % choices.size()] : 0);
  };

  // About one in each row of a square matrix, so some rows have none.
  if (set.place == Place::Few) {
    for (int64_t i = 1; i * i <= count; ++i)
      put(std::uniform_int_distribution<int64_t>(0, count - 1)(random));
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    put(i, set.place == Place::All ||
               (set.place == Place::First && i < set.count) ||
               (set.place == Place::Last && i == count - 1) ||
               (set.place == Place::Corner &&
                isInCorner(array.getShape(), i, set.count)));
}

/// Small inputs take several rounds to meet each pair of values.
static int64_t countRounds(ArrayRef<Array> arrays) {
  int64_t elements = 1;
  for (const Array &array : arrays)
    elements = std::max(elements, array.getElementCount());
  return llvm::divideCeilSigned(256, elements);
}

Error run::tryEdgeValues(ArrayRef<Array> arrays,
                         llvm::function_ref<Error(llvm::StringRef)> test) {
  std::vector<const Array *> targets;
  std::vector<std::vector<char>> originals;
  for (const Array &array : arrays)
    if (array.isRandom()) {
      targets.push_back(&array);
      originals.push_back(array.getBytes().vec());
    }

  std::set<std::vector<uint64_t>> seen;
  auto isNew = [&] {
    std::vector<uint64_t> hashes;
    for (const Array *array : targets)
      hashes.push_back(llvm::xxh3_64bits(llvm::toStringRef(array->getBytes())));
    return seen.insert(hashes).second;
  };
  isNew();

  // NOLINTNEXTLINE(bugprone-random-generator-seed): a verdict must repeat.
  std::mt19937 random;
  auto tryOn = [&](ArrayRef<const Array *> chosen, const EdgeSet &set) {
    llvm::scope_exit restore([&] {
      for (auto [array, bytes] : llvm::zip_equal(targets, originals))
        llvm::copy(bytes, array->getBytes().begin());
    });
    for (const Array *array : chosen)
      fill(*array, set, random);
    return isNew() ? test(set.name) : Error::success();
  };
  for (int64_t round = countRounds(arrays); round > 0; --round)
    for (const EdgeSet &set : getEdgeSets()) {
      size_t step = set.place == Place::Few ? 1 : targets.size();
      for (size_t first = 0; first < targets.size(); first += step)
        if (Error error = tryOn(ArrayRef(targets).slice(first, step), set))
          return error;
    }
  return Error::success();
}
