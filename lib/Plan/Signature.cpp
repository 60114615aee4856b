//===- Signature.cpp - What a program asks of a launch --------------------===//

#include "tenon/Plan/Signature.h"

using namespace tenon;

std::string Signature::describeInput(size_t index) const {
  const std::string &name = inputs[index].name;
  std::string text = "input " + std::to_string(index);
  return name.empty() ? text : text + " (" + name + ")";
}
