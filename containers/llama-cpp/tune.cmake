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

function(turncheck_tune)
  if(TARGET ggml-cpu)
    target_compile_options(ggml-cpu PRIVATE -O3)
  endif()
  set(basic algorithm array cmath functional map memory set sstream string unordered_map vector)
  set(heavy chrono condition_variable filesystem fstream iomanip mutex optional random regex thread unordered_set variant)
  turncheck_precompile("llama;mtmd" "${basic}")
  turncheck_precompile("common;llama-common;server-context" "${basic};${heavy}")
endfunction()

# GCC spends much of its time on these files collecting its own garbage.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=786432>")
cmake_language(DEFER CALL turncheck_tune)
