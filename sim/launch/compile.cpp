#include "sim/launch/compile.h"

#include "sim/float_mode.h"
#include "sim/gpu/kernel.h"
#include "sim/report/outcome.h"
#include "sim/sparsecore/kernel.h"
#include "sim/tpu/kernel.h"

namespace plsim::sim {

std::shared_ptr<Program> compile(const semantics::Chip& chip, std::string_view text) {
  const IeeeFloatMode float_mode;
  try {
    auto program = std::make_shared<Program>(chip, text);
    if (!chip.is_tpu()) {
      gpu::compile(*program);
      return program;
    }
    if (tpu::kind_of(program->kernel) == tpu::CoreKind::kTensor) tpu::compile(*program);
    sparsecore::compile(*program);
    return program;
  } catch (const BadInput&) {
    throw;  // as it is, since it may have a place in the text
  } catch (const std::exception&) {
    Refusal::of_current_exception("a kernel's IR").raise();
  }
}

}  // namespace plsim::sim
