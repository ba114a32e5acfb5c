find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

function(plsim_ask_python variable package code)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "${code}" OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "The Python extension needs ${package}: pip install ${package}")
  endif()
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

plsim_ask_python(nanobind_ROOT nanobind "import nanobind; print(nanobind.cmake_dir())")
find_package(nanobind CONFIG REQUIRED)

# XLA takes handlers built with older headers than its own, but not with newer ones.
set(PLSIM_XLA_INCLUDE "" CACHE PATH "The include folder of the oldest jaxlib to be supported")
if(NOT PLSIM_XLA_INCLUDE)
  plsim_ask_python(PLSIM_XLA_INCLUDE jaxlib==0.10.2 "
import jaxlib.version
assert jaxlib.version.__version__ == '0.10.2', 'or set PLSIM_XLA_INCLUDE to its include folder'
print(jaxlib.__path__[0] + '/include')")
endif()

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
# The symbols are for profiles. A wheel is stripped as it is packed.
nanobind_add_module(_core NOSTRIP NB_SUPPRESS_WARNINGS ${bindings})
target_include_directories(_core SYSTEM PRIVATE ${PLSIM_XLA_INCLUDE})
target_link_libraries(_core PRIVATE plsim_golden)
install(TARGETS _core LIBRARY DESTINATION plsim COMPONENT extension)
