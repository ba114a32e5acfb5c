#pragma once

#include <stdexcept>
#include <string>

namespace plsim {

// The input is malformed: bad IR, an unknown chip, arrays that do not fit the kernel.
class BadInput : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

// The input may be valid, but plsim has no model for it.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A fault of plsim's own. It says nothing about the kernel.
class InternalError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace ir {

// A place in the IR's text, counted from 1.
struct TextPosition {
  int line = 0;
  int column = 0;
};

class IrError : public BadInput {
 public:
  IrError(TextPosition position, const std::string& message)
      : BadInput(std::to_string(position.line) + ":" + std::to_string(position.column) + ": " +
                 message) {}
};

}  // namespace ir
}  // namespace plsim
