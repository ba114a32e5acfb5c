# Finds the libraries, and names the package to install for each one that is missing.

macro(plsim_require name package)
  find_package(${name} ${ARGN} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "plsim needs ${name}. On Debian or Ubuntu: apt-get install ${package}")
  endif()
endmacro()

plsim_require(Boost "libboost1.81-dev (or any later libboost-dev)" 1.81)
plsim_require(fmt libfmt-dev)
find_package(Threads REQUIRED)
if(PLSIM_TESTS)
  plsim_require(Catch2 catch2)
endif()

# Headers only, so that the wheel needs none of these at run time. A sanitized build is never
# shipped, and compiles much faster against fmt's library.
add_library(plsim_libraries INTERFACE)
target_link_libraries(plsim_libraries INTERFACE Boost::headers Threads::Threads)
if(PLSIM_SANITIZE)
  target_link_libraries(plsim_libraries INTERFACE fmt::fmt)
else()
  target_link_libraries(plsim_libraries INTERFACE fmt::fmt-header-only)
endif()
