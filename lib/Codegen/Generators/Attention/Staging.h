//===- Staging.h - Keys that a block's subgroups share ----------*- C++ -*-===//
//
// Subgroups that loaded the same keys each by itself would be bound by L1, as a
// fragment lies in many lines. So the block loads a tile once, and stores it in
// one of two stages of shared memory while it works on the other.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_STAGING_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_STAGING_H

#include "Generators/Attention/Reading.h"

namespace tenon::attention {

/// Of both stages, and of the words in which subgroups say what they need.
int countStagingBytes(const Share &share);

class StagedFeed final : public Feed {
public:
  explicit StagedFeed(const Station &at);

  /// The bits that any subgroup of the block has. Until the next call there
  /// must be a barrier.
  mlir::Value unite(mlir::Value bits);
  /// Only `stash` waits for the loads of `fetch`.
  void fetch(const Span &keys);
  void stash(const Span &keys, Int stage);
  /// Says from which stage tiles are taken.
  void turnTo(Int stage) { current = stage; }

  void open(const Span &) override {}
  Held takeKeys() override { return load(ofKeys, {}); }
  Held takeValues(llvm::ArrayRef<mlir::Value> areLive) override {
    return load(ofValues, areLive);
  }

private:
  /// The keys or the values of both stages.
  struct Slabs {
    Slabs(const Station &at, Part read, int width);

    Part read, written;
    int pitch;
    mlir::Value memory;
  };

  mlir::Value getAddress(const Slabs &slabs, Int stage, const Part &part,
                         int line, int nth);
  void store(const Slabs &slabs, const Held &held, Int stage);
  Held load(const Slabs &slabs, llvm::ArrayRef<mlir::Value> areLive);

  const Station &at;
  KernelBuilder &k;
  Slabs ofKeys, ofValues;
  mlir::Value needs;
  Int current;
};

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_STAGING_H
