#include "ir/parser.h"

#include <random>
#include <string>

#include "ir/printer.h"
#include "testing.h"

namespace plsim::ir {
namespace {

constexpr const char* kKernel = R"mlir(#loc1 = loc("x")
"builtin.module"() <{sym_name = "kernel"}> ({
  "func.func"() <{function_type = (memref<8x128xf32>) -> (), sym_name = "kernel"}> ({
  ^bb0(%x: memref<8x128xf32, #tpu.memory_space<vmem>> loc(#loc1)):
    %zero = "arith.constant"() <{value = 0 : index}> : () -> index
    %ones = "arith.constant"() <{value = dense<1.000000e+00> : vector<8x128xf32>}> : () -> vector<8x128xf32>
    %pair:2 = "arith.mului_extended"(%zero, %zero) : (index, index) -> (index, index) // both halves
    "tpu.vector_store"(%ones, %x, %pair#0, %pair#1) <{operandSegmentSizes = array<i32: 1, 1, 2, 0>, strides = array<i32>}> : (vector<8x128xf32>, memref<8x128xf32, #tpu.memory_space<vmem>>, index, index) -> () loc(#loc4)
    "other.thing"() {flag, text = "a\"b\0A", map = affine_map<(d0) -> (0)>, of = [{f = @g}, bf16]} : () -> ()
    "func.return"() : () -> () loc(unknown)
  }) {tpu.core_type = #tpu.core_type<tc>} : () -> ()
}) : () -> ()
#loc2 = loc("my kernel.py":12:4 to :30)
#loc3 = loc("main.py":3:0 to 4:9)
#loc4 = loc("swap:"(callsite("kernel"(#loc2) at #loc3)))
)mlir";

std::string replaced(const std::string& from, const std::string& to, std::string text = kKernel) {
  const size_t at = text.find(from);
  REQUIRE(at != std::string::npos);
  return text.replace(at, from.size(), to);
}

std::string error_of(const std::string& text) {
  try {
    parse(text);
  } catch (const IrError& error) {
    return error.what();
  }
  return "no error";
}

TEST_CASE("ops keep their operands, attributes and source lines") {
  const auto module = parse(kKernel);
  const Region& body = module->regions[0].ops[0]->regions[0];
  const Operation& store = *body.ops[3];
  CHECK(body.arguments[0]->location.name == "x");
  CHECK(body.arguments[0]->type.space() == MemorySpace::kVmem);
  CHECK(store.code == OpCode::tpu_vector_store);
  CHECK(store.group(2)[1] == body.ops[2]->results[1].get());
  CHECK(store.optional(3) == nullptr);
  CHECK(store.source_lines() ==
        std::vector<SourceLine>{{"my kernel.py", 12, 4, 12, 30}, {"main.py", 3, 0, 4, 9}});
  CHECK(body.ops[4]->code == OpCode::kUnknown);
  CHECK(body.ops[4]->at("text").as_text() == "a\"b\n");
}

TEST_CASE("an affine map may have a name") {
  const std::string map = "affine_map<(d0) -> (0)>";
  const std::string named = "#map = " + map + "\n" + replaced("{f = @g}", "{f = #map}");
  CHECK(print(*parse(named)) == print(*parse(replaced("{f = @g}", "{f = " + map + "}"))));
}

TEST_CASE("printing and parsing round-trip") {
  const std::string printed = print(*parse(kKernel));
  CHECK(print(*parse(printed)) == printed);
  for (const char* kept : {"dense<1.000000e+00>", "affine_map<(d0) -> (0)>", "[{f = @g}, bf16]",
                           "\"main.py\":3:0 to 4:9", "loc(\"x\")", "array<i32>"}) {
    CHECK(printed.find(kept) != std::string::npos);
  }
}

TEST_CASE("Windows line ends and a byte order mark change nothing") {
  std::string text = "\xEF\xBB\xBF";
  for (char c : std::string(kKernel)) text += c == '\n' ? "\r\n" : std::string(1, c);
  CHECK(print(*parse(text)) == print(*parse(kKernel)));
}

TEST_CASE("bad IR is refused with its line and column") {
  CHECK(error_of(replaced("(%ones,", "(%twos,")) == "8:24: %twos is not defined here");
  CHECK(error_of(replaced("%ones =", "%zero =")) == "6:5: %zero is defined twice");
  CHECK(error_of(replaced("-> index", "-> indx")) == "5:62: unknown type 'indx'");
  CHECK(error_of(replaced("(index, index) ->", "(i32, index) ->")) ==
        "7:5: operand 0 has the type index, not i32");
  CHECK(error_of(replaced("1, 1, 2, 0", "1, 1, 1, 1")) ==
        "8:5: tpu.vector_store: operand 3 must be booleans, not index");
  CHECK(error_of(replaced("<{value = 0 : index}>", "")) ==
        "5:5: arith.constant: the attribute 'value' is missing");
  CHECK(error_of(replaced("func.return", "scf.yield")) ==
        "3:3: func.func: a region must end in func.return");
  CHECK(error_of(replaced("#loc3 =", "#loc9 =")) == "15:54: #loc3 is not defined");
  CHECK(error_of("module {}") == "1:1: expected an op in generic form, with its name in quotes");
}

TEST_CASE("input past the limits is refused") {
  CHECK(error_of(replaced("flag", "deep = " + std::string(100000, '['))).ends_with("levels deep"));
  CHECK(error_of(replaced("loc(\"x\")", "loc(#loc1)")).ends_with("levels deep"));
  CHECK(error_of(replaced("%x: memref<8", "%x: memref<99999999999")).ends_with("2^40 elements"));
  CHECK_THROWS_AS(parse(replaced("-> index", "-> f80")), Unsupported);
}

TEST_CASE("damaged text is refused or round-trips") {
  std::mt19937 random(1);
  const std::string original = kKernel;
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text = original;
    text.replace(random() % text.size(), random() % 4, original, random() % text.size(),
                 random() % 4);
    std::unique_ptr<Operation> module;
    try {
      module = parse(text);
    } catch (const IrError&) {
      ++refused;
    } catch (const Unsupported&) {
      ++refused;
    }
    if (module) CHECK(print(*parse(print(*module))) == print(*module));
  }
  CHECK(refused > 1000);
}

}  // namespace
}  // namespace plsim::ir
