//===- Devices.cpp - The C API's devices ----------------------------------===//

#include "Handles.h"
#include "Parameters.h"

using namespace tenon;
using llvm::Error;
using llvm::Expected;

static uint64_t readCapacity(uint64_t bytes) {
  constexpr uint64_t defaultBytes = 256 << 20;
  return bytes == 0 ? defaultBytes : bytes;
}

Error tenon::wrapDriver(Expected<std::unique_ptr<Driver>> driver,
                        tenon_device **handle,
                        const tenon_device_options &options) {
  if (!driver)
    return driver.takeError();
  std::optional<cache::Folder> folder;
  if (std::optional<std::string> path = cache::locateFolder(options.cache_dir))
    folder.emplace(*path, readCapacity(options.disk_cache_bytes));
  *handle = new tenon_device{
      std::make_shared<Device>(std::move(*driver), std::move(folder),
                               readCapacity(options.memory_cache_bytes))};
  return Error::success();
}

tenon_error *tenon_device_open(const char *name,
                               const tenon_device_options *options,
                               tenon_device **device) {
  return guard([&] {
    if (Error error = require({{"name", name}, {"device", device}}))
      return error;
    Expected<tenon_device_options> given = readOptions(options);
    if (!given)
      return given.takeError();
    ForkBarrier barrier;
    return wrapDriver(openDriver(name, /*checked=*/false), device, *given);
  });
}

const char *tenon_device_get_name(const tenon_device *device) {
  return device->device->getDriver().getName().c_str();
}

tenon_location tenon_device_get_location(const tenon_device *device) {
  return device->device->getDriver().getLocation();
}

tenon_error *tenon_device_query_cache(const tenon_device *device,
                                      tenon_cache_stats *stats) {
  return guard([&]() -> Error {
    if (Error error = require({{"device", device}, {"stats", stats}}))
      return error;
    if (Error error = checkStructSize(*stats, "the stats have"))
      return error;
    *stats = device->device->getStats();
    return Error::success();
  });
}

void tenon_device_allow_compiles(tenon_device *device, bool allow) {
  if (device)
    device->device->allowCompiles(allow);
}

void tenon_device_release(tenon_device *device) { delete device; }
