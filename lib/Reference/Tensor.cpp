//===- Tensor.cpp - The evaluator's values --------------------------------===//

#include "Tensor.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using llvm::ArrayRef;

namespace tenon::reference {

int64_t countElements(ArrayRef<int64_t> sizes) {
  return llvm::is_contained(sizes, 0) ? 0 : llvm::product_of(sizes);
}

Tensor::Tensor(ElementType type, const HostView &view)
    : type(type), sizes(view.sizes), strides(view.strides),
      host(static_cast<const std::byte *>(view.data)) {}

Tensor::Tensor(ElementType type, ArrayRef<int64_t> sizes,
               llvm::function_ref<Element()> next)
    : type(type), sizes(sizes) {
  for (size_t axis : llvm::seq(sizes.size()))
    strides.push_back(countElements(sizes.drop_front(axis + 1)));
  Storage storage;
  storage.values.resize(countElements(sizes));
  for (auto [index, value] : llvm::enumerate(storage.values)) {
    Element element = next();
    value = element.integer;
    if (element.error == 0)
      continue;
    storage.errors.resize(storage.values.size());
    storage.errors[index] = {element.error, element.trials};
  }
  computed = std::make_shared<Storage>(std::move(storage));
}

Tensor Tensor::place(ArrayRef<int64_t> axes, ArrayRef<int64_t> newSizes) const {
  Tensor view = *this;
  view.sizes.assign(newSizes);
  view.strides.assign(newSizes.size(), 0);
  for (auto [axis, stride] : llvm::zip_equal(axes, strides))
    view.strides[axis] = stride;
  return view;
}

Tensor Tensor::transpose(ArrayRef<int64_t> permutation) const {
  Tensor view = *this;
  for (auto [to, from] : llvm::enumerate(permutation)) {
    view.sizes[to] = sizes[from];
    view.strides[to] = strides[from];
  }
  return view;
}

Tensor Tensor::slice(size_t axis, int64_t first, int64_t size,
                     int64_t step) const {
  Tensor view = *this;
  view.sizes[axis] = size;
  if (size > 0)
    view.offset += first * strides[axis];
  if (size > 1)
    view.strides[axis] *= step;
  return view;
}

Tensor Tensor::reshape(ArrayRef<int64_t> newSizes) const {
  Reader reader(*this);
  return {type, newSizes, [&] { return reader.next(); }};
}

Reader::Reader(Tensor source)
    : tensor(std::move(source)), index(tensor.sizes.size()),
      offset(tensor.offset) {}

Element Reader::next() {
  const Tensor::Storage *computed = tensor.computed.get();
  Element element =
      computed
          ? Element{.integer = computed->values[offset]}
          : load(tensor.type, tensor.host + (offset * getBytes(tensor.type)));
  if (computed && !computed->errors.empty())
    std::tie(element.error, element.trials) = computed->errors[offset];
  for (size_t axis = index.size(); axis-- > 0;) {
    if (index[axis] + 1 < tensor.sizes[axis]) {
      ++index[axis];
      offset += tensor.strides[axis];
      break;
    }
    offset -= index[axis] * tensor.strides[axis];
    index[axis] = 0;
  }
  return element;
}

} // namespace tenon::reference
