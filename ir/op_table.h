#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/effects.h"

namespace plsim::ir {

// Each is spelt as the op's name, so that one search finds all that concerns the op.
enum class OpCode : uint8_t {
#define PLSIM_OP(home, code, ...) code,
#include "ir/ops.def"
  kUnknown,  // parsed and printed, but plsim has no model for it
};

enum class Home : uint8_t { kStructure, kElementwise, kCommon, kTpu, kSubcore, kGpu };

enum class Rule : uint8_t {
  kNone,
  kModule,
  kFunc,
  kTerminator,
  kIf,
  kFor,
  kWhile,
  kScope,
  kConstant,
  kSameType,
  kSameShape,
  kCompare,
  kSelect,
  kBitcast,
  kBroadcast,
  kReshape,
  kExtract,
  kExtractSlice,
  kTranspose,
  kConcatenate,
  kIota,
  kRotate,
  kGather,
  kReduce,
  kReduceIndex,
  kMatmul,
  kMma,
  kAllocation,
  kRefSlice,
  kRefSqueeze,
  kRefPad,
  kSameRef,
  kAlias,
  kLoad,
  kStore,
  kWholeRef,
  kCopy,
};

enum class Numerics : uint8_t {
  kExact,
  kPartial,  // exact but for some operands
  kCount,
  kFloatArithmetic,
  kDivision,
  kElementary,
  kConversion,
  kStochasticRounding,
  kReduction,
  kArgReduction,
  kMatrixUnit,
  kRandom,
  kAtomic,
  kMultimem,
};

// One row of ir/ops.def.
struct OpInfo {
  OpCode code;
  Home home;
  std::string_view name;
  std::string_view operands;
  std::string_view results;
  std::string_view attributes;
  Rule rule;
  Effects effects;
  Numerics numerics;
  std::string_view topic;
  std::string_view summary;
};

std::span<const OpInfo> op_table();
const OpInfo& info(OpCode code);
OpCode op_named(std::string_view name);

// Whether each element of the result depends only on the operands' elements at that position.
inline bool is_elementwise(OpCode code) { return info(code).home == Home::kElementwise; }

}  // namespace plsim::ir
