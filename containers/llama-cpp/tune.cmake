# Spends compile time where a test server spends run time, without editing llama.cpp's own files.

# Standard headers only: no patch can then invalidate a precompiled header, and no macro misses one.
function(turncheck_precompile targets headers)
  list(TRANSFORM headers REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
  foreach(target ${targets})
    if(TARGET ${target})
      target_precompile_headers(${target} PRIVATE ${headers})
    endif()
  endforeach()
endfunction()

# Over a hundred small files begin with models.h. Only they get it precompiled, so they mean what they meant.
# CMake allows a target one such header, so a helper makes this one. GCC reads the text where their macros differ.
function(turncheck_precompile_models target)
  if(NOT TARGET ${target} OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    return()
  endif()
  get_target_property(root ${target} SOURCE_DIR)
  get_target_property(is_unity ${target} UNITY_BUILD)
  if(is_unity OR NOT EXISTS "${root}/models/models.h")
    return()
  endif()
  set(helper turncheck-${target}-models)
  file(CONFIGURE OUTPUT ${helper}.cpp CONTENT "")
  add_library(${helper} OBJECT EXCLUDE_FROM_ALL "${CMAKE_BINARY_DIR}/${helper}.cpp")
  foreach(property COMPILE_DEFINITIONS COMPILE_FEATURES COMPILE_OPTIONS INCLUDE_DIRECTORIES)
    set_property(TARGET ${helper} PROPERTY ${property} "$<TARGET_PROPERTY:${target},${property}>")
  endforeach()
  target_precompile_headers(${helper} PRIVATE "${root}/models/models.h")
  set(header "${CMAKE_BINARY_DIR}/CMakeFiles/${helper}.dir/cmake_pch.hxx")
  file(GLOB models "${root}/models/*.cpp")
  foreach(model ${models})
    file(READ "${model}" start LIMIT 32)
    if(start MATCHES "^#include \"models.h\"\n")
      turncheck_compile_apart(${target} "${model}" -include "${header}")
      set_property(SOURCE "${model}" TARGET_DIRECTORY ${target} APPEND PROPERTY OBJECT_DEPENDS "${header}.gch")
    endif()
  endforeach()
endfunction()

# Without the target's precompiled header: GCC 12 can crash on one that was made with other options.
function(turncheck_compile_apart target file)
  set_property(SOURCE "${file}" TARGET_DIRECTORY ${target} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  set_property(SOURCE "${file}" TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS ${ARGN})
endfunction()

function(turncheck_tune)
  if(TARGET ggml-cpu)
    target_compile_options(ggml-cpu PRIVATE -O3)
    # GCC clears each tile's sums with `rep stos`, which takes a quarter of a matrix product as small as ours.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
      turncheck_compile_apart(ggml-cpu "${CMAKE_SOURCE_DIR}/ggml/src/ggml-cpu/llamafile/sgemm.cpp"
        -mmemset-strategy=vector_loop:1024:noalign,libcall:-1:noalign)
    endif()
  endif()
  if(TARGET llama) # this file fills the attention mask, cell by cell
    turncheck_compile_apart(llama "${CMAKE_SOURCE_DIR}/src/llama-kv-cache.cpp" -O2)
    turncheck_compile_apart(llama "${CMAKE_SOURCE_DIR}/src/llama-batch.cpp" -O2) # and this walks every token
  endif()
  foreach(target common llama-common) # the server renders its template many times for each request
    if(TARGET ${target})
      foreach(file runtime value string)
        turncheck_compile_apart(${target} "${CMAKE_SOURCE_DIR}/common/jinja/${file}.cpp" -O2)
      endforeach()
    endif()
  endforeach()
  set(basic algorithm array cmath functional map memory set sstream string unordered_map vector)
  set(heavy chrono condition_variable filesystem fstream iomanip mutex optional random regex thread unordered_set variant)
  turncheck_precompile("llama;mtmd" "${basic}")
  turncheck_precompile("common;llama-common;server-context" "${basic};${heavy}")
  turncheck_precompile_models(llama)
  turncheck_precompile_models(mtmd)
endfunction()

# GCC spends much of its time on these files collecting its own garbage.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=786432>")
cmake_language(DEFER CALL turncheck_tune)

include("${CMAKE_CURRENT_LIST_DIR}/count.cmake")
