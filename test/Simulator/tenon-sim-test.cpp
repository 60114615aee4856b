//===- tenon-sim-test.cpp - Runs a kernel on the checked simulator --------===//
//
// The kernel takes three pointers: to 128 i32 that count from 0, to the i32 of
// the output, and to a mailbox of 16 bytes. All that the output spans is
// printed, with -7 wherever nothing was written. With --map it also takes a
// tensor map of the input and one of the output, as matrices of one shape.
//
//===----------------------------------------------------------------------===//

#include "Loader.h"
#include "Simulate.h"
#include "Target/Sim/Sim.h"
#include "tenon/Dialect/Dialect.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "llvm/Support/CommandLine.h"

#include <numeric>

using namespace tenon;
namespace cl = llvm::cl;

// NOLINTBEGIN(bugprone-throwing-static-initialization): the way of cl::opt.
static cl::opt<std::string> file(cl::Positional, cl::Required);
static cl::opt<std::string> arch("chip", cl::init("sm_90"));
static cl::opt<uint32_t> blocksX("blocks", cl::init(1));
static cl::opt<uint32_t> blocksY("blocks-y", cl::init(1));
static cl::opt<int> threads("block-threads", cl::init(1));
static cl::opt<int> sharedBytes("shared", cl::init(0));
static cl::opt<int> outputSize("outputs", cl::init(1));
static cl::opt<int> outputStride("output-stride", cl::init(1));
static cl::list<uint32_t> geometry(
    "map", cl::CommaSeparated,
    cl::desc("offset in bytes, columns, rows, stride in bytes, rows of a box"));

static const llvm::ExitOnError exitOnError("error: ");
// NOLINTEND(bugprone-throwing-static-initialization)

static std::optional<Binary> compile(const Target &target) {
  mlir::DialectRegistry registry;
  registerProgramDialects(registry);
  registry.insert<mlir::cf::ControlFlowDialect, mlir::gpu::GPUDialect,
                  mlir::LLVM::LLVMDialect, mlir::scf::SCFDialect,
                  mlir::vector::VectorDialect>();
  mlir::registerGPUDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();

  auto parsed = mlir::parseSourceFile<mlir::ModuleOp>(file, &context);
  if (!parsed)
    return std::nullopt;
  auto module = *parsed->getOps<mlir::gpu::GPUModuleOp>().begin();
  std::string entry =
      (*module.getOps<mlir::gpu::GPUFuncOp>().begin()).getName().str();
  if (mlir::failed(lowerToSim(module, target)))
    return std::nullopt;
  return Binary{entry, exitOnError(serializeSim(module, target))};
}

static void run(const LoadedKernel &kernel, const Target &target) {
  std::vector<int32_t> input(128);
  std::iota(input.begin(), input.end(), 0);
  std::vector<int32_t> output(static_cast<size_t>(outputSize) * outputStride,
                              -7);
  std::vector<std::byte> mailbox(16, std::byte{1});

  const int64_t inputSize = std::ssize(input), one = 1;
  const int64_t size = outputSize, stride = outputStride;
  TensorView in{reinterpret_cast<std::byte *>(input.data()), 4, inputSize, one};
  TensorView out{reinterpret_cast<std::byte *>(output.data()), 4, size, stride};
  uint64_t arguments[] = {reinterpret_cast<uintptr_t>(in.data),
                          reinterpret_cast<uintptr_t>(out.data),
                          reinterpret_cast<uintptr_t>(mailbox.data())};
  const TensorMap maps[] = {{.argument = 0, .elementBytes = 4},
                            {.argument = 1, .elementBytes = 4}};
  std::vector<PlannedTensorMap> planned;
  if (geometry.size() == 5)
    for (const TensorMap &map : maps)
      planned.push_back({.map = &map,
                         .offsetBytes = geometry[0],
                         .sizes = {geometry[1], geometry[2]},
                         .strideBytes = {geometry[3]},
                         .box = {32, geometry[4]}});
  Dispatch dispatch{.kernel = &kernel,
                    .grid = {blocksX, blocksY},
                    .threads = threads,
                    .sharedBytes = sharedBytes,
                    .arguments = arguments,
                    .tensorMaps = planned,
                    .mailbox = mailbox};
  exitOnError(sim::simulate(
      {.dispatches = dispatch, .inputs = in, .outputs = out}, target));

  llvm::outs() << "output: ";
  llvm::interleave(output, llvm::outs(), " ");
  llvm::outs() << '\n';
}

int main(int argc, char **argv) {
  cl::ParseCommandLineOptions(argc, argv);
  Target target = exitOnError(lookUpTarget(arch));
  target.backend = Backend::CheckedSim;
  std::optional<Binary> binary = compile(target);
  if (!binary)
    return 1;
  sim::Loader loader = exitOnError(sim::Loader::create());
  run(*exitOnError(loader.load(*binary)), target);
}
