//===- XlaAbiTest.cpp - Compiles if Tenon's declarations are XLA's --------===//

#include "XlaAbi.h"

#include "xla/ffi/api/c_api.h"

using namespace tenon::python::xla;

#define SAME(Ours, field, Theirs, theirField)                                  \
  static_assert(offsetof(Ours, field) ==                                       \
                    offsetof(XLA_FFI_##Theirs, theirField) &&                  \
                sizeof(Ours::field) == sizeof(XLA_FFI_##Theirs::theirField))

static_assert(majorVersion == XLA_FFI_API_MAJOR);
static_assert(minorVersion <= XLA_FFI_API_MINOR);
static_assert(metadataExtension == XLA_FFI_Extension_Metadata);
static_assert(failedPrecondition == XLA_FFI_Error_Code_FAILED_PRECONDITION);
static_assert(commandBufferCompatible ==
              XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE);

static_assert(Version().size == XLA_FFI_Api_Version_STRUCT_SIZE);
static_assert(NewError().size == XLA_FFI_Error_Create_Args_STRUCT_SIZE);
static_assert(Query<void *>().size == XLA_FFI_Stream_Get_Args_STRUCT_SIZE);
static_assert(Query<int32_t>().size ==
              XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE);

SAME(Version, minor, Api_Version, minor_version);
SAME(Metadata, version, Metadata, api_version);
SAME(Metadata, traits, Metadata, traits);
SAME(Extension, type, Metadata_Extension, extension_base.type);
SAME(Extension, metadata, Metadata_Extension, metadata);
SAME(NewError, message, Error_Create_Args, message);
SAME(Query<void *>, context, Stream_Get_Args, ctx);
SAME(Query<int32_t>, context, DeviceOrdinal_Get_Args, ctx);
SAME(Api, createError, Api, XLA_FFI_Error_Create);
SAME(Api, getStream, Api, XLA_FFI_Stream_Get);
SAME(Api, getOrdinal, Api, XLA_FFI_DeviceOrdinal_Get);
SAME(Buffer, data, Buffer, data);
SAME(Buffer, shape, Buffer, dims);
SAME(Buffers, items, Args, args);
SAME(Buffers, items, Rets, rets);
SAME(Array, count, Array, size);
SAME(Array, data, Array, data);
SAME(Attributes, items, Attrs, attrs);
SAME(CallFrame, extension, CallFrame, extension_start);
SAME(CallFrame, api, CallFrame, api);
SAME(CallFrame, context, CallFrame, ctx);
SAME(CallFrame, arguments, CallFrame, args);
SAME(CallFrame, results, CallFrame, rets);
SAME(CallFrame, attributes, CallFrame, attrs);
