#include "golden/kernel_facts.h"

#include <fstream>
#include <utility>

#include "ir/parser.h"
#include "ir/printer.h"

namespace plsim::golden {
namespace {

namespace fs = std::filesystem;

void forget_names(ir::Operation& op) {
  op.location = {};
  const bool is_kernel = op.find("plsim.outputs") != nullptr;
  for (ir::Dictionary* dictionary : {&op.properties, &op.attributes}) {
    std::erase_if(*dictionary, [&](const ir::NamedAttribute& entry) {
      return entry.name == "plsim.name" || entry.name == "plsim.ir_version" ||
             (entry.name == "sym_name" && (is_kernel || !op.parent));
    });
  }
  for (ir::Region& region : op.regions) {
    for (const auto& argument : region.arguments) argument->location = {};
    for (const auto& inner : region.ops) forget_names(*inner);
  }
}

std::string anonymous(std::string_view text) {
  const std::unique_ptr<ir::Operation> module = ir::parse(text);
  forget_names(*module);
  return ir::print(*module);
}

// Python without its spacing and comments, but with the nesting of its statements. Bytes past ASCII
// go too, since they depend on the file's encoding.
class BareCode {
 public:
  explicit BareCode(std::string_view python) {
    std::vector<size_t> indents;
    std::string_view quote;  // that closes the open string
    size_t line_start = 0;
    int brackets = 0;
    bool starts_statement = true;
    for (size_t at = 0; at < python.size();) {
      const std::string_view rest = python.substr(at);
      const char c = rest[0];
      size_t length = 1;
      if (c == '\\') {
        length = rest.starts_with("\\\r\n") ? 3 : 2;
      } else if (!quote.empty()) {
        if (rest.starts_with(quote)) length = std::exchange(quote, {}).size();
      } else if (c == '"' || c == '\'') {
        length = rest.starts_with(std::string(3, c)) ? 3 : 1;
        quote = rest.substr(0, length);
      } else if (c == '#') {
        at = python.find_first_of("\r\n", at);
        continue;
      } else if (c == '\n' || c == '\r') {
        starts_statement = brackets <= 0;
        line_start = at + 1;
      } else {
        brackets += is_one_of(c, "([{") - is_one_of(c, ")]}");
      }
      for (const char kept : rest.substr(0, length)) {
        if (kept <= ' ' || kept > '~' || (kept == '\\' && quote.empty())) continue;
        if (starts_statement) {
          const size_t indent = python.find_first_not_of(" \t", line_start) - line_start;
          while (!indents.empty() && indents.back() >= indent) indents.pop_back();
          indents.push_back(indent);
        }
        text_ += kept;
        places_.push_back({std::exchange(starts_statement, false), std::ssize(indents)});
      }
      at += length;
    }
  }

  bool holds(const BareCode& function) const {
    const std::string& wanted = function.text_;
    if (wanted.empty()) return true;
    for (size_t at = text_.find(wanted); at != std::string::npos; at = text_.find(wanted, at + 1)) {
      if (nests_alike(function, at) && ends_at(at + wanted.size(), places_[at].depth)) return true;
    }
    return false;
  }

 private:
  struct Place {
    bool starts_statement;
    int64_t depth;  // of its statement
  };

  static bool is_one_of(char c, std::string_view set) { return set.find(c) != set.npos; }

  bool nests_alike(const BareCode& function, size_t at) const {
    const int64_t deeper = places_[at].depth - function.places_[0].depth;
    for (size_t i = 1; i < function.places_.size(); ++i) {
      const Place &now = places_[at + i], &then = function.places_[i];
      if (now.starts_statement && (!then.starts_statement || now.depth != then.depth + deeper))
        return false;
    }
    return true;
  }

  // Not so for a function that has grown at its end. A lambda may end inside a statement.
  bool ends_at(size_t end, int64_t depth) const {
    if (end == text_.size()) return true;
    if (places_[end].starts_statement) return places_[end].depth <= depth;
    return is_one_of(text_[end], ",;)]}") || text_.compare(end, 3, "for") == 0;
  }

  std::string text_;
  std::vector<Place> places_;
};

}  // namespace

bool is_same_kernel(std::string_view first, std::string_view second) {
  return first == second || anonymous(first) == anonymous(second);
}

std::optional<fs::path> find_source(const fs::path& name, const fs::path& golden) {
  std::error_code error;
  if (name.is_absolute() && fs::is_regular_file(name, error)) return name;
  std::vector<fs::path> folders;
  for (const fs::path& start : {golden.parent_path(), fs::path()}) {
    fs::path folder = fs::weakly_canonical(fs::current_path(error) / start, error);
    for (; folder.has_relative_path(); folder = folder.parent_path()) folders.push_back(folder);
    folders.push_back(folder);
  }
  // An absolute name that is gone is from another machine, or from a folder that has moved.
  for (std::string tail = name.relative_path().string();; tail.erase(0, tail.find('/') + 1)) {
    for (const fs::path& folder : folders) {
      if (fs::is_regular_file(folder / tail, error)) return folder / tail;
    }
    if (name.is_relative() || tail.find('/') == std::string::npos) return std::nullopt;
  }
}

bool still_holds(const fs::path& path, const Source& source) {
  std::ifstream file(path, std::ios::binary);
  const std::string now(std::istreambuf_iterator<char>(file), {});
  return !file || BareCode(now).holds(BareCode(source.text));
}

const Source* first_edited(const std::vector<Source>& before, const std::vector<Source>& after) {
  const auto start_of = [](const Source& source) {
    return source.text.substr(0, source.text.find('('));
  };
  for (const Source& old : before) {
    // Versions of JAX give lines to different ops, so one side may lack a function altogether.
    bool is_there = false, is_same = false;
    for (const Source& now : after) {
      is_there |= now.file == old.file && start_of(now) == start_of(old);
      is_same |= BareCode(now.text).holds(BareCode(old.text));
    }
    if (is_there && !is_same) return &old;
  }
  return nullptr;
}

Arithmetic arithmetic_of(std::string_view text) {
  Arithmetic found = Arithmetic::kNoFloats;
  ir::walk(*ir::parse(text), [&](const ir::Operation& op) {
    if (op.code == ir::OpCode::kUnknown) return;
    const ir::Numerics numerics = ir::info(op.code).numerics;
    const auto is_float = [](const auto& value) { return ir::is_float(value->type.element); };
    const bool only_moves =
        op.find("add") ? op.int_or("add", 0) == 0 : numerics == ir::Numerics::kExact;
    if (only_moves || (std::none_of(op.operands.begin(), op.operands.end(), is_float) &&
                       std::none_of(op.results.begin(), op.results.end(), is_float))) {
      return;
    }
    const bool is_matmul = numerics == ir::Numerics::kMatrixUnit;
    found = std::max(found, is_matmul ? Arithmetic::kFloatMatmul : Arithmetic::kFloats);
  });
  return found;
}

}  // namespace plsim::golden
