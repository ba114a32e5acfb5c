#include "sim/report/outcome.h"

#include <fmt/format.h>

#include "ir/errors.h"

namespace plsim::sim {

Refusal Refusal::of_current_exception(std::string_view subject) {
  try {
    throw;
  } catch (const BadInput& error) {
    return {Outcome::kBadInput, error.what()};
  } catch (const Unsupported& error) {
    return {Outcome::kUnsupported, error.what()};
  } catch (const InternalError& error) {
    return {Outcome::kInternalError, error.what()};
  } catch (const std::bad_alloc&) {
    return {Outcome::kUnsupported,
            fmt::format("the host has too little memory to simulate {}", subject)};
  } catch (const std::exception& error) {
    return internal_error(subject, error.what());
  }
}

Refusal Refusal::internal_error(std::string_view subject, std::string_view cause) {
  return {Outcome::kInternalError,
          fmt::format("plsim failed on {} ({}). This is a bug in plsim, and says nothing about the "
                      "kernel. Please report it to plsim's maintainers, with this message, the "
                      "output of `plsim --version`, and the script or the IR that "
                      "`plsim run --dump-ir DIR` writes",
                      subject, cause)};
}

void Refusal::raise() const {
  if (outcome == Outcome::kBadInput) throw BadInput(reason);
  if (outcome == Outcome::kUnsupported) throw Unsupported(reason);
  throw InternalError(reason);
}

}  // namespace plsim::sim
