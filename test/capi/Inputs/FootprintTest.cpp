//===- FootprintTest.cpp - Compares Footprint with listing every byte -----===//

#include "Footprint.h"

#include "llvm/ADT/STLExtras.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <set>

using namespace tenon;

namespace {
struct View {
  Footprint getFootprint() const {
    return Footprint(elementBytes, sizes, strides);
  }

  /// With repeats.
  std::vector<int64_t> listBytes() const {
    std::vector<int64_t> bytes;
    for (int64_t byte = 0; byte < elementBytes; ++byte)
      bytes.push_back(address + byte);
    for (auto [size, stride] : llvm::zip_equal(sizes, strides)) {
      std::vector<int64_t> inner = std::exchange(bytes, {});
      for (int64_t index = 0; index < size; ++index)
        for (int64_t byte : inner)
          bytes.push_back(byte + index * stride * elementBytes);
    }
    return bytes;
  }

  int64_t address, elementBytes;
  std::vector<int64_t> sizes, strides;
};
} // namespace

constexpr int64_t base = int64_t{1} << 50;

static View draw(std::mt19937 &random) {
  auto pick = [&](int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  int64_t bytes = 1 << pick(0, 3);
  View view{base + pick(-20, 20) * bytes, bytes};
  for (int64_t rank = pick(0, 3); rank > 0; --rank) {
    view.sizes.push_back(pick(0, 20) == 0 ? 0 : pick(1, 5));
    view.strides.push_back(pick(-14, 14));
  }
  return view;
}

static Overlap compare(const View &a, const View &b) {
  return a.getFootprint().overlaps(a.address, b.getFootprint(), b.address);
}

static void expect(Overlap actual, bool overlaps, int trial) {
  if (actual == (overlaps ? Overlap::Yes : Overlap::No))
    return;
  std::printf("trial %d is wrong\n", trial);
  std::exit(1);
}

static void print(const char *name, Overlap overlap) {
  constexpr std::array words = {"no", "maybe", "yes"};
  std::printf("%s: %s\n", name, words[static_cast<int>(overlap)]);
}

int main() {
  std::mt19937 random(0);
  int selves = 0, pairs = 0;
  for (int trial = 0; trial < 50000; ++trial) {
    View a = draw(random), b = draw(random);
    std::vector<int64_t> bytes = a.listBytes();
    std::set distinct(bytes.begin(), bytes.end());
    bool repeats = distinct.size() < bytes.size();
    bool shares = llvm::any_of(
        b.listBytes(), [&](int64_t byte) { return distinct.contains(byte); });
    expect(a.getFootprint().overlapsItself(), repeats, trial);
    expect(compare(a, b), shares, trial);
    selves += repeats;
    pairs += shares;
  }
  std::printf("%d overlap themselves, and %d each other\n", selves, pairs);

  // Too large to be decided by trying each row.
  constexpr int64_t n = 1 << 20;
  View left{base, 4, {n, n}, {2 * n, 1}}, even{base, 4, {n, n}, {2 * n, 2}};
  auto shift = [](View view, int64_t elements) {
    view.address += elements * view.elementBytes;
    return view;
  };
  print("halves", compare(left, shift(left, n)));
  print("halves that share a column", compare(left, shift(left, n - 1)));
  print("even and odd", compare(even, shift(even, 1)));
  print("even and every sixth from 3",
        compare(even, {base + 12, 4, {n * n / 4}, {6}}));
  print("every fourth and every sixth from 1",
        compare({base, 4, {n * n}, {4}}, {base + 4, 4, {n * n}, {6}}));
  print("a diagonal and the one above",
        compare({base, 4, {n}, {n + 1}}, {base + 4, 4, {n - 1}, {n + 1}}));

  View contrived{base, 1};
  for (int axis = 0; axis < 16; ++axis) {
    contrived.sizes.push_back(3);
    contrived.strides.push_back((n << 20) + random() * 128);
  }
  print("contrived", contrived.getFootprint().overlapsItself());
}
