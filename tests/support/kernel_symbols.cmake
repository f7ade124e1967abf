# cmake -DNM=nm "-DOBJECTS=a.o;b.o" -P kernel_symbols.cmake
# The linker keeps one copy of a shared function. If that copy came from a kernel file, a processor could be handed
# instructions that it lacks. So each of these files may define its table and nothing else that others can see.
if(NOT OBJECTS)
  message(FATAL_ERROR "no kernel files were named")
endif()
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND ${NM} --defined-only --extern-only --demangle ${object}
                  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  # The compiler's own data, for unwinding and for ASan.
  string(REGEX REPLACE "[^\n]* [BV] (DW\\.ref\\.|__odr_asan)[^\n]*\n" "" symbols "${symbols}")
  if(NOT symbols MATCHES "^[0-9a-f]+ [DR] simak::cpu::k[A-Za-z0-9]+\n$")
    message(SEND_ERROR "${object} must define only its table, but it defines:\n${symbols}")
  endif()
endforeach()
