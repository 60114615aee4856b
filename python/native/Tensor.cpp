//===- Tensor.cpp - A view of an array's memory ---------------------------===//

#include "Tensor.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <memory>

namespace nb = nanobind;
using namespace nb::literals;
using namespace tenon::python;

tenon_tensor Tensor::view() const {
  return {.data = reinterpret_cast<void *>(address),
          .location = {location.first, location.second},
          .ndim = static_cast<int32_t>(shape.size()),
          .dtype = {dtype.first, dtype.second, 1},
          .shape = shape.data(),
          .strides = strides.data(),
          .byte_offset = 0};
}

/// Consumes a DLPack capsule.
template <typename Array>
static Tensor importCapsule(nb::handle capsule, const char *refusal) {
  auto array = std::make_unique<Array>();
  if (!nb::try_cast(capsule, *array, /*convert=*/false) ||
      array->dtype().lanes != 1)
    throw nb::value_error(refusal);

  size_t rank = array->ndim();
  Tensor tensor{.address = reinterpret_cast<uintptr_t>(array->data()),
                .location = {array->device_type(), array->device_id()},
                .dtype = {array->dtype().code, array->dtype().bits},
                .shape = {array->shape_ptr(), array->shape_ptr() + rank},
                .strides = {array->stride_ptr(), array->stride_ptr() + rank},
                .owner = {}};
  tensor.owner = nb::capsule(array.release(), [](void *owned) noexcept {
    delete static_cast<Array *>(owned);
  });
  return tensor;
}

static Tensor fromDLPack(nb::handle capsule, bool writable) {
  if (writable)
    return importCapsule<nb::ndarray<>>(
        capsule, "__dlpack__ gave no writable tensor; is it read-only?");
  return importCapsule<nb::ndarray<nb::ro>>(
      capsule, "__dlpack__ gave no tensor that Tenon can read");
}

static Tensor restride(const Tensor &tensor, std::vector<int64_t> shape,
                       std::vector<int64_t> strides) {
  if (shape.size() != strides.size())
    throw nb::value_error("shape and strides differ in length");
  return {tensor.address,   tensor.location,    tensor.dtype,
          std::move(shape), std::move(strides), tensor.owner};
}

static void construct(Tensor *self, uintptr_t address, Location location,
                      DType dtype, std::vector<int64_t> shape,
                      std::vector<int64_t> strides, nb::object owner) {
  Tensor scalar{address, location, dtype, {}, {}, std::move(owner)};
  new (self) Tensor(restride(scalar, std::move(shape), std::move(strides)));
}

template <auto member>
static nb::tuple getTuple(const Tensor &tensor) {
  return nb::tuple(nb::cast(tensor.*member));
}

void tenon::python::bindTensor(nb::module_ &module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("__init__", construct, "address"_a, "location"_a, "dtype"_a,
           "shape"_a, "strides"_a, "owner"_a)
      .def_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", getTuple<&Tensor::shape>)
      .def_prop_ro("strides", getTuple<&Tensor::strides>)
      .def("restride", restride, "shape"_a, "strides"_a)
      .def_static("from_dlpack", fromDLPack, "capsule"_a, "writable"_a);
}
