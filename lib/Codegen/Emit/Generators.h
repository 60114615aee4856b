//===- Generators.h - One kernel family for each schedule -------*- C++ -*-===//
//
// A generator takes a legal schedule, makes no choices, and names no vendor.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_EMIT_GENERATORS_H
#define TENON_CODEGEN_EMIT_GENERATORS_H

#include "Emit/Launches.h"

namespace tenon {

void emitKernel(Evaluator &values, MapScheduleAttr schedule);
void emitKernel(Evaluator &values, RowScheduleAttr schedule);
void emitKernel(Evaluator &values, ColumnScheduleAttr schedule);
void emitKernel(Evaluator &values, BatchScheduleAttr schedule);

void emitProduct(Launches &launches, TileScheduleAttr schedule);
void emitProduct(Launches &launches, MmaScheduleAttr schedule);
void emitProduct(Launches &launches, SkinnyScheduleAttr schedule);
/// The exception: this one writes NVVM ops.
void emitProduct(Launches &launches, WarpgroupScheduleAttr schedule);

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_GENERATORS_H
