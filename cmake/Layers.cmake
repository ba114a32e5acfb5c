# plsim_layer(<folder> [UNITY] USES <targets>) builds <folder> as plsim_<folder>, and tests/<folder>.
#
# A layer's include path holds a link to its own folder and nothing else, so including a header
# of a layer that it does not use is a compile error.
function(plsim_layer folder)
  cmake_parse_arguments(LAYER "UNITY" "" "USES" ${ARGN})
  set(include_root ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${include_root}/${folder} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(plsim_${folder} STATIC ${sources})
  target_include_directories(plsim_${folder} PUBLIC ${include_root})
  target_link_libraries(plsim_${folder} PUBLIC ${LAYER_USES})

  # Each file that formats text compiles fmt anew, so a folder's files are compiled as one.
  if(LAYER_UNITY AND PLSIM_UNITY)
    set_target_properties(plsim_${folder} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    foreach(source IN LISTS sources)
      cmake_path(GET source PARENT_PATH parent)
      cmake_path(GET parent FILENAME group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endforeach()
  endif()

  if(PLSIM_TESTS)
    file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cpp)
    add_executable(${folder}_tests ${tests} $<TARGET_OBJECTS:plsim_test_main>)
    target_include_directories(${folder}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(${folder}_tests PRIVATE plsim_${folder} Catch2::Catch2)
    # Catch2's macros take long to optimise, and tests gain nothing from it.
    target_compile_options(${folder}_tests PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
    set_target_properties(${folder}_tests PROPERTIES UNITY_BUILD ${PLSIM_UNITY_TESTS}
                                                     UNITY_BUILD_BATCH_SIZE 0)
    if(PLSIM_SANITIZE)
      set(selection "~[large]")
    endif()
    add_test(NAME ${folder} COMMAND ${folder}_tests ${selection})
  endif()
endfunction()
