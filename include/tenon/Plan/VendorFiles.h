//===- VendorFiles.h - Where NVIDIA's and AMD's libraries are ---*- C++ -*-===//
//
// Each search goes through the installation that the environment names, then
// the vendor's Python wheels, and then, if the environment names none, the
// installation at the usual place. Wheels are looked for beside Tenon's own, if
// this library is part of one, and in the folders that Python imports from.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PLAN_VENDORFILES_H
#define TENON_PLAN_VENDORFILES_H

#include <string>
#include <vector>

namespace tenon {

/// Adds a folder that may hold wheels, such as an entry of `sys.path`. Any
/// thread may call this at any time.
void addPackageFolder(std::string folder);

/// The file if there is one, and otherwise the path for an error to name.
std::string findLibdevice();
std::string findOcml();

/// Where to look for a shared library that the loader does not find.
std::vector<std::string> getCudaLibraryFolders();
std::vector<std::string> getRocmLibraryFolders();

} // namespace tenon

#endif // TENON_PLAN_VENDORFILES_H
