#include "ir/scanner.h"

#include <algorithm>
#include <charconv>
#include "ir/parser.h"

namespace plsim::ir {
namespace {

constexpr int kMaxDepth = 200;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '$' || c == '.';
}

}  // namespace

Scanner::Scanner(std::string_view text) : text_(text), line_starts_{0} {
  if (text_.size() > kMaxTextBytes) throw BadInput("the IR is longer than 256 MiB");
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  for (size_t at = text_.find('\n'); at != text_.npos; at = text_.find('\n', at + 1)) {
    line_starts_.push_back(at + 1);
  }
}

Scanner::Nested::Nested(Scanner& scanner) : scanner_(scanner) {
  if (scanner.depth_ == kMaxDepth) scanner.fail("nested more than 200 levels deep");
  ++scanner.depth_;
}

bool Scanner::at_any_of(std::string_view characters) const {
  return offset_ < text_.size() && characters.find(text_[offset_]) != characters.npos;
}

void Scanner::skip_blank() {
  while (offset_ < text_.size()) {
    const char c = text_[offset_];
    if (c == ' ' || c == '\n' || c == '\r' || c == '\t') {
      ++offset_;
    } else if (c == '/' && text_.substr(offset_).starts_with("//")) {
      offset_ = std::min(text_.find('\n', offset_), text_.size());
    } else {
      break;
    }
  }
}

size_t Scanner::offset() {
  skip_blank();
  return offset_;
}

bool Scanner::at_end() { return offset() == text_.size(); }
char Scanner::peek() { return at_end() ? '\0' : text_[offset_]; }
bool Scanner::looking_at(std::string_view token) {
  return text_.substr(offset()).starts_with(token);
}

bool Scanner::accept(std::string_view token) {
  if (!looking_at(token)) return false;
  offset_ += token.size();
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail("expected '" + std::string(token) + "'");
}

std::string_view Scanner::word() {
  const size_t begin = offset();
  while (offset_ < text_.size() && is_word_character(text_[offset_])) ++offset_;
  if (offset_ == begin) fail("expected a name");
  return text_.substr(begin, offset_ - begin);
}

std::string_view Scanner::number() {
  const size_t begin = offset();
  if (at_any_of("-")) ++offset_;
  if (!at_any_of(kDigits)) fail("expected a number");
  if (accept("0x")) {
    while (at_any_of(kHexDigits)) ++offset_;
  } else {
    while (at_any_of("0123456789.")) ++offset_;
    if (at_any_of("eE")) {
      ++offset_;
      while (at_any_of("+-0123456789")) ++offset_;
    }
  }
  return text_.substr(begin, offset_ - begin);
}

int64_t Scanner::natural() {
  int64_t value = 0;
  const char* begin = text_.data() + offset();
  const auto [stop, error] = std::from_chars(begin, text_.data() + text_.size(), value);
  if (error != std::errc() || value < 0) fail("expected a whole number");
  offset_ += stop - begin;
  return value;
}

std::string Scanner::quoted() {
  expect("\"");
  std::string value;
  while (!at_any_of("\"")) {
    if (offset_ == text_.size() || at_any_of("\n")) fail("the string does not end");
    char c = text_[offset_++];
    if (c == '\\') {
      if (at_any_of("nt\\\"")) {
        c = text_[offset_++];
        c = c == 'n' ? '\n' : c == 't' ? '\t' : c;
      } else {
        const std::string_view digits = text_.substr(offset_, 2);
        uint8_t byte = 0;
        const char* stop =
            std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
        if (stop - digits.data() != 2) fail("unknown escape in a string");
        c = static_cast<char>(byte);
        offset_ += 2;
      }
    }
    value += c;
  }
  ++offset_;
  return value;
}

std::string_view Scanner::bracketed() {
  const size_t begin = offset();
  if (!at_any_of("<([{")) fail("expected a bracket");
  int open = 0;
  do {
    if (at_end()) {
      seek(begin);
      fail("this bracket is never closed");
    }
    if (at_any_of("\"")) {
      quoted();
    } else if (!accept("->")) {
      open += static_cast<int>(at_any_of("<([{")) - static_cast<int>(at_any_of(">)]}"));
      ++offset_;
    }
  } while (open > 0);
  return text_.substr(begin, offset_ - begin);
}

TextPosition Scanner::position() {
  const auto next_line = std::upper_bound(line_starts_.begin(), line_starts_.end(), offset_);
  return {static_cast<int>(next_line - line_starts_.begin()),
          static_cast<int>(offset_ - *(next_line - 1)) + 1};
}

void Scanner::fail(const std::string& message) { throw IrError(position(), message); }

}  // namespace plsim::ir
