#pragma once

#include "sim/exec/dataflow.h"
#include "sim/tpu/divisibility.h"

// What the closed TPU compiler is known to refuse. docs/tpu-compiler.md has the sources.
namespace plsim::sim::tpu {

// Fills in the program's refusals.
void find_refusals(Program& program, const Kernel& kernel, const Liveness& liveness);

// Gives each ref the tiles of the array that it views, and checks its uses against them.
class TileRules {
 public:
  TileRules(Program& program, const Kernel& kernel, Prover& prover);
  void check(const ir::Operation& op);

 private:
  using Rule = BrokenTileRule::Rule;

  struct Tiling {
    std::string name;
    int64_t rows = 1, columns = 1;  // of a tile
    bool has_rows = false;          // the ref's last two dimensions are still the tiled ones
    bool has_columns = false;
    int64_t whole_columns = 0;  // of the array
  };

  void add_array(const ir::Value* ref, std::string name, bool is_scratch);
  void check_blocks(const Kernel& kernel);
  void check_slice(const ir::Operation& op, const Tiling& tiling);
  void check_access(const ir::Operation& op, size_t ref_group, const Tiling& tiling);
  void check_strided(const ir::Operation& op, const ir::Type& ref, const Tiling& tiling);
  Tiling after_reshape(const ir::Operation& op, Tiling tiling);
  void add(const ir::Operation& op, const Tiling& tiling, Rule rule, bool is_of_rows = false,
           int64_t tile = 0, std::optional<int64_t> value = std::nullopt);

  Program& program_;
  Prover& prover_;
  std::unordered_map<const ir::Value*, Tiling> tilings_;
};

}  // namespace plsim::sim::tpu
