#include "tools/plsim-ir/commands.h"

#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <sstream>

#include "testing.h"
#include "tools/plsim-ir/files.h"
#include "tools/plsim-ir/npy.h"

namespace plsim::tools {
namespace {

namespace fs = std::filesystem;

// Stores a + a. Tests change a piece of it to make each of the other outcomes.
constexpr std::string_view kDoubling = R"(// A comment, with "quotes and (brackets.
"builtin.module"() ({
  "func.func"() ({
  ^bb0(%in: memref<2xi32, #tpu.memory_space<smem>> loc("in"),
       %out: memref<2xi32, #tpu.memory_space<smem>> loc("out")):
    %first = "arith.constant"() {value = 0 : index} : () -> index
    %second = "arith.constant"() {value = 1 : index} : () -> index  // and one after an op
    %a = "memref.load"(%in, %second) : (memref<2xi32, #tpu.memory_space<smem>>, index) -> i32
    %b = "arith.addi"(%a, %a) : (i32, i32) -> i32
    "memref.store"(%a, %out, %first) : (i32, memref<2xi32, #tpu.memory_space<smem>>, index) -> ()
    "memref.store"(%b, %out, %second) : (i32, memref<2xi32, #tpu.memory_space<smem>>, index) -> ()
    "func.return"() : () -> ()
  }) {sym_name = "twice", plsim.inputs = [memref<2xi32>], plsim.outputs = [memref<2xi32>]} : () -> ()
}) : () -> ()
)";

std::string pair_file(char first, char second) {
  return encode_npy(std::string{first, 0, 0, 0, second, 0, 0, 0}, ir::ElementType::kI32, {2});
}

// A folder with the kernel, its input and an old output.
class Workspace {
 public:
  Workspace() {
    fs::create_directory(folder_);
    save("k.mlir", std::string(kDoubling));
    save("in.npy", pair_file(3, 5));
    save("out.npy", "old");
  }
  Workspace(const Workspace&) = delete;
  ~Workspace() { fs::remove_all(folder_); }

  std::string path(const char* name) const { return folder_ / name; }
  void save(const char* name, const std::string& bytes) const {
    const FileContent file{path(name), bytes};
    write_files({&file, 1});
  }
  void edit_kernel(const char* from, const char* to) const {
    save("k.mlir", boost::replace_all_copy(read_file(path("k.mlir")), from, to));
  }

  int command(std::vector<std::string> words) {
    std::ostringstream out_stream, err_stream;
    const int code = run_command(std::move(words), out_stream, err_stream);
    out = out_stream.str();
    err = boost::replace_all_copy(err_stream.str(), path(""), "");
    return code;
  }
  int run(std::vector<std::string> words = {}) {
    words.insert(words.begin(), {"run", "--chip", "v5e", path("k.mlir"), "--input", path("in.npy"),
                                 "--output", path("out.npy")});
    return command(std::move(words));
  }
  std::string output() const { return read_file(path("out.npy")); }

  std::string out, err;

 private:
  fs::path folder_ = fs::temp_directory_path() / ("plsim données " + std::to_string(getpid()));
};

TEST_CASE_METHOD(Workspace, "a clean run replaces the output, and keeps its permissions") {
  fs::permissions(path("out.npy"), fs::perms::owner_all);
  CHECK(run() == 0);
  CHECK(output() == pair_file(5, 10));
  CHECK(fs::status(path("out.npy")).permissions() == fs::perms::owner_all);
  CHECK(err ==
        "plsim-ir: `twice` on tpu-v5e: 0 errors, 0 warnings; 1 schedule tried; fidelity: exact\n");
}

TEST_CASE_METHOD(Workspace, "a byte order mark and CRLF change nothing") {
  REQUIRE(command({"print", path("k.mlir")}) == 0);
  const std::string printed = out;
  edit_kernel("\n", "\r\n");
  edit_kernel("// A comment", "\xEF\xBB\xBF// A comment");
  CHECK(command({"print", path("k.mlir")}) == 0);
  CHECK(out == printed);
  CHECK(run() == 0);
  CHECK(output() == pair_file(5, 10));
}

TEST_CASE_METHOD(Workspace, "what is printed runs") {
  REQUIRE(command({"print", path("k.mlir")}) == 0);
  save("k.mlir", out);
  CHECK(run() == 0);
  CHECK(output() == pair_file(5, 10));
}

TEST_CASE_METHOD(Workspace, "a bug exits with 1, and writes the report but no output") {
  edit_kernel("value = 1", "value = 2");
  CHECK(run({"--json", path("report.json")}) == 1);
  CHECK(err.starts_with("error[out-of-bounds] in kernel `twice`"));
  CHECK(output() == "old");
  CHECK(
      read_file(path("report.json")).starts_with(R"({"version":1,"chip":"tpu-v5e","exit_code":1)"));
}

TEST_CASE_METHOD(Workspace, "an op without a model exits with 3") {
  edit_kernel("arith.addi", "arith.novel");
  CHECK(run() == 3);
  CHECK(err.starts_with("plsim-ir: unsupported: arith.novel at line 9 of the IR"));
}

TEST_CASE_METHOD(Workspace, "bad input exits with 2, and names the file and the cause") {
  std::vector<std::string> more;
  std::string message;
  SECTION("bad IR") {
    edit_kernel("(%a, %a)", "(%a, %z)");
    message = "k.mlir:9:";
  }
  SECTION("UTF-16") {
    save("k.mlir", "\xFF\xFE/");
    message = "k.mlir: it is UTF-16; save it as UTF-8";
  }
  SECTION("a file far past the limit") {
    fs::resize_file(path("k.mlir"), uintmax_t{1} << 33);
    message = "k.mlir: the IR is longer than 256 MiB";
  }
  SECTION("MLIR bytecode") {
    save("k.mlir", "ML\xEFR\x0D");
    message = "k.mlir: it is MLIR bytecode";
  }
  SECTION("no such input") {
    fs::remove(path("in.npy"));
    message = "cannot read in.npy: No such file or directory";
  }
  SECTION("an input of another type") {
    save("in.npy", encode_npy("abcd", ir::ElementType::kF32, {1}));
    message = "in.npy (input 0): it holds float32 (1,), and the kernel takes int32 (2,)";
  }
  SECTION("an input too many") {
    more = {"--input", path("in.npy")};
    message = "the kernel has 1 input, and --input names 2 files\n  int32 (2,)";
  }
  CHECK(run(more) == 2);
  CAPTURE(err);
  CHECK(err.starts_with("plsim-ir: " + message));
  CHECK(output() == "old");
}

TEST_CASE_METHOD(Workspace, "if one file cannot be written, none is replaced") {
  const FileContent files[] = {{path("out.npy"), "new"}, {path("no/such.npy"), "new"}};
  CHECK_THROWS_WITH(write_files(files),
                    "cannot write " + path("no/such.npy") + ": No such file or directory");
  CHECK(output() == "old");
  CHECK(std::distance(fs::directory_iterator(path("")), {}) == 3);
}

}  // namespace
}  // namespace plsim::tools
