//===- ThreadFunction.cpp - A kernel as a resumable function --------------===//
//
//   kernel(p):                entry(thread):
//                               p = thread.arguments[0]
//                               if (thread.place == 1) goto resume
//     x = load p                x = load p; thread.frame[0] = x
//     sim.stop(Barrier)         thread.place = 1; return Barrier
//                             resume:
//     use x                     use thread.frame[0]
//
// LLVM's coroutine passes would do the same, but they clone the body three
// times, and a test run compiles thousands of kernels.
//
//===----------------------------------------------------------------------===//

#include "Target/Sim/ThreadFunction.h"

#include "Target/Sim/Intrinsics.h"
#include "tenon/Codegen/SimABI.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

using namespace llvm;
using namespace tenon::sim;

static SmallVector<Instruction *> listInstructions(Function &function) {
  return to_vector(make_pointer_range(instructions(function)));
}

/// The name of the function that `value` calls; empty if it is no call.
static StringRef getCalleeName(const Value *value) {
  const auto *call = dyn_cast<CallInst>(value);
  return call ? call->getCalledOperand()->getName() : "";
}

namespace {
class ThreadFunctionBuilder {
public:
  explicit ThreadFunctionBuilder(Function &kernel);

  void run(bool isChecked);

private:
  Value *loadField(Type *type, size_t offset);
  void storeField(Value *value, size_t offset);
  void stop(Stop why) { b.CreateRet(b.getInt8(static_cast<uint8_t>(why))); }
  BasicBlock *splitBefore(Instruction *instruction);

  void noteOrigin(Value *address);
  void checkAccess(Instruction *access, BasicBlock *fault);
  void replaceByField(Instruction *call, size_t offset);
  void suspendAt(CallInst *call, Stop why);
  void expandIntrinsic(Instruction *call);
  void loadArguments();
  uint64_t moveLiveValuesToFrame(ArrayRef<Instruction *> values);

  Function &kernel;
  const DataLayout &layout;
  IRBuilder<> b;
  Function *entry;
  Value *thread;
  SwitchInst *dispatch; ///< Ends the block that every call runs first.
};
} // namespace

ThreadFunctionBuilder::ThreadFunctionBuilder(Function &kernel)
    : kernel(kernel), layout(kernel.getDataLayout()), b(kernel.getContext()),
      entry(Function::Create(
          FunctionType::get(b.getInt8Ty(), b.getPtrTy(), /*isVarArg=*/false),
          Function::ExternalLinkage, "", kernel.getParent())),
      thread(entry->getArg(0)) {
  entry->takeName(&kernel);
  entry->setDoesNotThrow();
  BasicBlock *start = &kernel.front();
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", entry));
  entry->splice(entry->end(), &kernel);
  dispatch =
      b.CreateSwitch(loadField(b.getInt32Ty(), offsetof(Thread, place)), start);
}

Value *ThreadFunctionBuilder::loadField(Type *type, size_t offset) {
  return b.CreateAlignedLoad(type, b.CreatePtrAdd(thread, b.getInt64(offset)),
                             Align(1));
}

void ThreadFunctionBuilder::storeField(Value *value, size_t offset) {
  b.CreateAlignedStore(value, b.CreatePtrAdd(thread, b.getInt64(offset)),
                       Align(1));
}

/// Returns the second half, and leaves the builder to terminate the first.
BasicBlock *ThreadFunctionBuilder::splitBefore(Instruction *instruction) {
  BasicBlock *before = instruction->getParent();
  BasicBlock *after = before->splitBasicBlock(instruction);
  before->getTerminator()->eraseFromParent();
  b.SetInsertPoint(before);
  return after;
}

void ThreadFunctionBuilder::noteOrigin(Value *address) {
  Value *origin = getUnderlyingObject(address, /*MaxLookup=*/0);
  uint64_t constantBytes = 0;
  if (auto *global = dyn_cast<GlobalVariable>(origin))
    constantBytes = layout.getTypeAllocSize(global->getValueType());
  else if (!isa<Argument>(origin) && getCalleeName(origin) != intrinsic::shared)
    origin = Constant::getNullValue(b.getPtrTy());
  storeField(origin, offsetof(Thread, access.origin));
  storeField(b.getInt64(constantBytes), offsetof(Thread, access.constantBytes));
}

void ThreadFunctionBuilder::checkAccess(Instruction *access,
                                        BasicBlock *fault) {
  Value *address = getLoadStorePointerOperand(access);
  BasicBlock *allowed = splitBefore(access);
  noteOrigin(address);
  storeField(address, offsetof(Thread, access.address));
  storeField(b.getInt32(layout.getTypeStoreSize(getLoadStoreType(access))),
             offsetof(Thread, access.bytes));
  storeField(b.getInt32(getLoadStoreAlignment(access).value()),
             offsetof(Thread, access.alignment));
  storeField(b.getInt8(isa<StoreInst>(access) ? 1 : 0),
             offsetof(Thread, access.isStore));
  Value *verdict = b.CreateCall(
      FunctionType::get(b.getInt1Ty(), b.getPtrTy(), /*isVarArg=*/false),
      loadField(b.getPtrTy(), offsetof(Thread, mayAccess)), thread);
  b.CreateCondBr(verdict, allowed, fault);
}

void ThreadFunctionBuilder::replaceByField(Instruction *call, size_t offset) {
  b.SetInsertPoint(call);
  call->replaceAllUsesWith(loadField(call->getType(), offset));
}

void ThreadFunctionBuilder::suspendAt(CallInst *call, Stop why) {
  BasicBlock *resume = splitBefore(call);
  ConstantInt *place = b.getInt32(dispatch->getNumCases() + 1);
  dispatch->addCase(place, resume);
  storeField(place, offsetof(Thread, place));
  size_t offset = offsetof(Thread, shuffle);
  for (Value *argument : call->args()) {
    storeField(argument, offset);
    offset += layout.getTypeStoreSize(argument->getType());
  }
  if (why == Stop::Copy)
    noteOrigin(call->getArgOperand(0));
  stop(why);
  if (why == Stop::ReadSums) {
    b.SetInsertPoint(call);
    Value *sums = loadField(b.getPtrTy(), offsetof(Thread, sums));
    call->replaceAllUsesWith(b.CreateLoad(call->getType(), sums));
  } else if (!call->getType()->isVoidTy()) {
    replaceByField(call, offsetof(Thread, results));
  }
}

void ThreadFunctionBuilder::expandIntrinsic(Instruction *call) {
  StringRef name = getCalleeName(call);
  if (name == intrinsic::threadId) {
    replaceByField(call, offsetof(Thread, threadId));
  } else if (name == intrinsic::blockX) {
    replaceByField(call, offsetof(Thread, blockX));
  } else if (name == intrinsic::blockY) {
    replaceByField(call, offsetof(Thread, blockY));
  } else if (name == intrinsic::shared) {
    replaceByField(call, offsetof(Thread, shared));
  } else if (uint8_t why = 0; name.consume_front(intrinsic::stop) &&
                              !name.consumeInteger(10, why)) {
    suspendAt(cast<CallInst>(call), static_cast<Stop>(why));
  } else {
    return;
  }
  call->eraseFromParent();
}

void ThreadFunctionBuilder::loadArguments() {
  b.SetInsertPoint(dispatch);
  Value *words = loadField(b.getPtrTy(), offsetof(Thread, arguments));
  for (Argument &parameter : kernel.args()) {
    Value *word =
        b.CreateConstGEP1_32(b.getInt64Ty(), words, parameter.getArgNo());
    parameter.replaceAllUsesWith(b.CreateLoad(parameter.getType(), word));
  }
}

/// A use that its value no longer dominates can be reached from a resumption.
/// Returns the size of the frame, which is packed.
uint64_t
ThreadFunctionBuilder::moveLiveValuesToFrame(ArrayRef<Instruction *> values) {
  b.SetInsertPoint(dispatch);
  Value *frame = loadField(b.getPtrTy(), offsetof(Thread, frame));
  DominatorTree dominance(*entry);
  uint64_t frameBytes = 0;
  auto getSlot = [&] { return b.CreatePtrAdd(frame, b.getInt64(frameBytes)); };

  for (Instruction *value : values) {
    auto cutOff =
        filter_to_vector(make_pointer_range(value->uses()), [&](Use *use) {
          return !dominance.dominates(value, *use);
        });
    if (cutOff.empty())
      continue;
    b.SetInsertPoint(isa<PHINode>(value)
                         ? value->getParent()->getFirstInsertionPt()
                         : std::next(value->getIterator()));
    b.CreateAlignedStore(value, getSlot(), Align(1));
    for (Use *use : cutOff) {
      auto *user = cast<Instruction>(use->getUser());
      auto *phi = dyn_cast<PHINode>(user);
      b.SetInsertPoint(phi ? phi->getIncomingBlock(*use)->getTerminator()
                           : user);
      use->set(b.CreateAlignedLoad(value->getType(), getSlot(), Align(1)));
    }
    frameBytes += layout.getTypeAllocSize(value->getType());
  }
  return frameBytes;
}

void ThreadFunctionBuilder::run(bool isChecked) {
  // The kernel's own instructions follow the dispatch.
  SmallVector<Instruction *> body = listInstructions(*entry);
  body.erase(body.begin(), std::next(find(body, dispatch)));

  if (isChecked) {
    BasicBlock *fault = BasicBlock::Create(b.getContext(), "", entry);
    b.SetInsertPoint(fault);
    stop(Stop::Fault);
    for (Instruction *instruction : body)
      if (isa<LoadInst, StoreInst>(instruction))
        checkAccess(instruction, fault);
  }
  for (Instruction *instruction : body) {
    if (!isa<ReturnInst>(instruction)) {
      expandIntrinsic(instruction);
      continue;
    }
    b.SetInsertPoint(instruction);
    stop(Stop::Exit);
    instruction->eraseFromParent();
  }
  loadArguments();

  Constant *frameBytes =
      b.getInt64(moveLiveValuesToFrame(listInstructions(*entry)));
  Module &module = *entry->getParent();
  module.getOrInsertGlobal(frameBytesSymbol, frameBytes->getType())
      ->setInitializer(frameBytes);
  kernel.eraseFromParent();
}

void tenon::sim::makeThreadFunction(Function &kernel, bool isChecked) {
  ThreadFunctionBuilder(kernel).run(isChecked);
}
