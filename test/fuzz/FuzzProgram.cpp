//===- FuzzProgram.cpp - Any bytes are a program or the user's error ------===//
//
// What parses is also compiled, for sizes and a chip that follow from its hash.
//
//===----------------------------------------------------------------------===//

#include "tenon_internal.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <regex>
#include <string>
#include <utility>
#include <vector>

using Random = std::minstd_rand;

template <typename Range>
static auto pick(const Range &range, Random &random) {
  return range[random() % std::size(range)];
}

/// Whether there was no error. One that is Tenon's own fault is a finding.
static bool succeeded(tenon_error *error) {
  if (error && tenon_error_get_code(error) == TENON_ERROR_INTERNAL) {
    std::fprintf(stderr, "%s\n", tenon_error_get_message(error));
    std::abort();
  }
  tenon_error_release(error);
  return !error;
}

static void compile(const tenon_program *program, Random &random) {
  // One size for every `?` passes most programs' checks.
  int64_t size = pick(std::array{0, 1, 2, 7, 33, 64, 1000, 65536}, random);
  size_t count = tenon_program_get_input_count(program);
  std::vector<std::vector<int64_t>> shapes(count);
  std::vector<tenon_tensor> inputs;
  for (std::vector<int64_t> &shape : shapes) {
    const tenon_parameter *input =
        tenon_program_get_input(program, inputs.size());
    shape.assign(input->shape, input->shape + input->ndim);
    std::ranges::replace(shape, int64_t{TENON_DYNAMIC_SIZE}, size);
    inputs.push_back(
        {.data = input->kind == TENON_PARAMETER_INDEX ? &size : nullptr,
         .location = {TENON_LOCATION_HOST, 0},
         .ndim = input->ndim,
         .dtype = input->dtype,
         .shape = shape.data()});
  }

  std::string name =
      pick(std::array{"sim", "sm_75", "sm_90", "gfx942", "gfx1100"}, random);
  tenon_device *device = nullptr;
  if (!succeeded(name == "sim"
                     ? tenon_internal_open_checked("sim", &device)
                     : tenon_internal_open_target(name.c_str(), &device)))
    std::abort();
  tenon_plan *plan = nullptr;
  succeeded(tenon_plan_create(device, program, inputs.data(), count, nullptr, 0,
                              nullptr, &plan));
  tenon_plan_release(plan);
  tenon_device_release(device);
}

/// Words of one row can stand for one another.
constexpr std::array synonyms = {
    "i1 i8 i16 i32 i64 f16 bf16 f32 f64 index",
    "0x 1x 2x 3x 4x 8x 16x 33x 64x 4096x 2147483649x 281474976710656x ?x",
    "0 1 2 3 4 8 -1 2147483648 9223372036854775807 -9223372036854775808",
    "add mul max min umax umin and or xor",
    "addf subf mulf divf remf maximumf minimumf maxnumf minnumf",
    "addi subi muli divsi divui remsi remui ceildivsi ceildivui floordivsi "
    "andi ori xori shli shrsi shrui maxsi minui",
    "extf truncf extsi extui trunci sitofp uitofp fptosi fptoui bitcast "
    "index_cast index_castui",
    "exp tanh sqrt rsqrt absf absi ctlz cttz ctpop round erfc isnan",
    "parallel reduction",
    "d0 d1 d2 0"};

static std::vector<std::string> split(const std::string &row) {
  std::vector<std::string> words(1);
  for (char letter : row)
    if (letter == ' ')
      words.emplace_back();
    else
      words.back() += letter;
  return words;
}

/// Changes a word wherever it occurs, which keeps far more programs valid than
/// changing bytes does.
static void replaceWord(std::string &text, Random &random) {
  std::vector<std::string> words = split(pick(synonyms, random));
  std::string from = pick(words, random), to = pick(words, random);
  for (size_t at = text.find(from, 1); at != std::string::npos;
       at = text.find(from, at + 1)) {
    size_t end = at + from.size();
    bool starts = !std::isalnum(text[at - 1]) || text[at - 1] == 'x';
    if (starts && (from.ends_with('x') || !std::isalnum(text[end])))
      text.replace(std::exchange(at, at + to.size()), from.size(), to);
  }
}

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  Random random(seed);
  std::string_view original(data, size);
  std::string text(original);
  if (!original.starts_with("ML\xEFR") && random() % 2 == 0)
    for (int tries = 0; tries < 100 && text == original; ++tries)
      replaceWord(text, random);
  if (text == original || text.size() > maxSize)
    return LLVMFuzzerMutate(data, size, maxSize);
  return text.copy(data, text.size());
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // MLIR's parser makes a list as long as this op's type implies. The fatal
  // error that follows comes back without the stack that would show whose it
  // is.
  static const std::regex huge("from_elements.*[0-9]{7}");
  if (std::regex_search(data, data + size, huge))
    return -1;
  tenon_program *program = nullptr;
  if (!succeeded(tenon_program_parse(data, size, nullptr, &program)))
    return 0;
  Random random(std::hash<std::string_view>()({data, size}));
  compile(program, random);
  tenon_program_release(program);
  return 0;
}
// NOLINTEND(readability-identifier-naming)
