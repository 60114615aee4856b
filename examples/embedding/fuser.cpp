//===- fuser.cpp - A framework's fuser, in miniature ----------------------===//
//
// Arithmetic on an Expr only records a graph. Evaluating one writes the part of
// the graph that it needs as a program, asks Tenon what that would cost, and
// launches it. All of this takes tenon.h alone, and no MLIR.
//
//===----------------------------------------------------------------------===//

#include <tenon/tenon.h>

#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

//===----------------------------------------------------------------------===//
// The framework's graph, of f32 tensors
//===----------------------------------------------------------------------===//

namespace {
using Shape = std::vector<int64_t>;
enum class Kind : uint8_t { Input, Add, Multiply, Matmul, AsRows, SumRows };

struct Node;
using Expr = std::shared_ptr<Node>;

struct Node {
  Kind kind;
  Shape shape;
  std::vector<Expr> operands;
  std::vector<float> data; ///< Of an input.
};

Expr record(Kind kind, const Shape &shape, const std::vector<Expr> &operands) {
  return std::make_shared<Node>(Node{kind, shape, operands, {}});
}

Expr input(const Shape &shape, const std::vector<float> &data) {
  return std::make_shared<Node>(Node{Kind::Input, shape, {}, data});
}

Expr operator+(const Expr &a, const Expr &b) {
  return record(Kind::Add, a->shape, {a, b});
}

Expr operator*(const Expr &a, const Expr &b) {
  return record(Kind::Multiply, a->shape, {a, b});
}

Expr matmul(const Expr &a, const Expr &b) {
  return record(Kind::Matmul, {a->shape[0], b->shape[1]}, {a, b});
}

/// A matrix of which each row is `vector`.
Expr asRows(const Expr &vector, int64_t rows) {
  return record(Kind::AsRows, {rows, vector->shape[0]}, {vector});
}

Expr sumRows(const Expr &matrix) {
  return record(Kind::SumRows, {matrix->shape[0]}, {matrix});
}

//===----------------------------------------------------------------------===//
// From the graph to a program
//===----------------------------------------------------------------------===//

std::string typeOf(const Expr &node) {
  std::string type = "tensor<";
  for (int64_t size : node->shape)
    type += std::to_string(size) + "x";
  return type + "f32>";
}

void appendItem(std::string &list, const std::string &item) {
  list += (list.empty() ? "" : ", ") + item;
}

/// Writes the function that computes one node. A node that several others use
/// is written once.
class Writer {
public:
  explicit Writer(const Expr &result) {
    std::string name = write(result), type = typeOf(result);
    text = "func.func @fused(" + parameters + ") -> " + type + " {\n" + body +
           "  return " + name + " : " + type + "\n}\n";
  }

  std::string text;
  std::vector<Expr> inputs; ///< In the order of the parameters.

private:
  /// Returns the name of the node's value.
  std::string write(const Expr &node) {
    if (auto known = names.find(node); known != names.end())
      return known->second;
    std::string operands, types;
    for (const Expr &operand : node->operands) {
      appendItem(operands, write(operand));
      appendItem(types, typeOf(operand));
    }
    std::string name = "%v" + std::to_string(names.size());
    std::string plain = " : " + typeOf(node);
    std::string signature = " : (" + types + ") -> " + typeOf(node);
    auto define = [&](const std::string &op) {
      body += "  " + name + " = " + op + "\n";
    };
    switch (node->kind) {
    case Kind::Input:
      inputs.push_back(node);
      appendItem(parameters, name + plain);
      break;
    case Kind::Add:
      define("arith.addf " + operands + plain);
      break;
    case Kind::Multiply:
      define("arith.mulf " + operands + plain);
      break;
    case Kind::Matmul:
      define("tenon.matmul " + operands + signature);
      break;
    case Kind::AsRows:
      define("tenon.broadcast " + operands + " [1]" + signature);
      break;
    case Kind::SumRows:
      define("tenon.reduce add " + operands + " [1]" + signature);
      break;
    }
    return names[node] = name;
  }

  std::map<Expr, std::string> names;
  std::string parameters, body;
};

//===----------------------------------------------------------------------===//
// Running it
//===----------------------------------------------------------------------===//

template <typename Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle *)>;

void check(tenon_error *error) {
  if (Owned<tenon_error> owned{error, tenon_error_release})
    throw std::runtime_error(tenon_error_get_message(error));
}

class Fuser {
public:
  Fuser() {
    tenon_device *opened = nullptr;
    check(tenon_device_open("sim", nullptr, &opened));
    device.reset(opened);
  }

  std::vector<float> evaluate(const Expr &result) {
    Writer writer(result);
    const tenon_program *program = parse(writer.text);

    std::vector<tenon_tensor> inputs;
    for (const Expr &node : writer.inputs)
      inputs.push_back(view(node->shape, node->data));
    std::vector<float> values(std::reduce(result->shape.begin(),
                                          result->shape.end(), int64_t{1},
                                          std::multiplies()));
    tenon_tensor output = view(result->shape, values);

    // This compiles nothing. A fuser with kernels of its own would choose here.
    tenon_estimate cost{};
    cost.struct_size = sizeof cost;
    check(tenon_program_estimate(device.get(), program, inputs.data(),
                                 inputs.size(), &output, 1, &cost));
    std::cout << cost.kernel_count << " kernel(s), " << cost.bytes_moved
              << " bytes moved\n";

    tenon_plan *created = nullptr;
    check(tenon_plan_create(device.get(), program, inputs.data(), inputs.size(),
                            &output, 1, nullptr, &created));
    Owned<tenon_plan> plan(created, tenon_plan_release);
    std::vector<std::byte> workspace(tenon_plan_get_workspace_size(created));
    tenon_launch_options options{};
    options.struct_size = sizeof options;
    options.workspace = workspace.data();
    options.workspace_size = workspace.size();
    check(tenon_plan_launch(created, inputs.data(), inputs.size(), &output, 1,
                            &options));
    return values;
  }

private:
  /// Equal graphs have equal text, and share a program and its kernels.
  const tenon_program *parse(const std::string &text) {
    if (!programs.contains(text)) {
      std::cout << text;
      tenon_program *parsed = nullptr;
      check(tenon_program_parse(text.data(), text.size(), nullptr, &parsed));
      programs.try_emplace(text, parsed, tenon_program_release);
    }
    return programs.at(text).get();
  }

  tenon_tensor view(const Shape &shape, std::vector<float> &data) const {
    return {.data = data.data(),
            .location = tenon_device_get_location(device.get()),
            .ndim = static_cast<int32_t>(shape.size()),
            .dtype = {TENON_DTYPE_FLOAT, 32, 1},
            .shape = shape.data(),
            .strides = nullptr,
            .byte_offset = 0};
  }

  Owned<tenon_device> device{nullptr, tenon_device_release};
  std::map<std::string, Owned<tenon_program>> programs;
};
} // namespace

int main() try {
  Fuser fuser;
  Expr w = input({3, 2}, {1, 0, 0, 1, 1, -1}), bias = input({2}, {1, 2});
  for (float last : {6.0F, 7.0F}) {
    Expr x = input({2, 3}, {1, 2, 3, 4, 5, last});
    Expr y = matmul(x, w) + asRows(bias, 2);
    std::vector<float> norms = fuser.evaluate(sumRows(y * y));
    std::cout << "squared norms: " << norms[0] << " " << norms[1] << "\n";
  }
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
