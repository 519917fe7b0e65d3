# cuexec as a part of a CMake project, through FetchContent or add_subdirectory(). The targets are
# those of the installed package: cuexec::cuexec and cuexec::static. Meson builds all the rest.
cmake_minimum_required(VERSION 3.19)
file(STRINGS version.txt version)
project(cuexec VERSION ${version} LANGUAGES C)

set(CUEXEC_CUDA AUTO CACHE STRING "Build the CUDA device: ON, OFF, or AUTO if there is a toolkit")
set_property(CACHE CUEXEC_CUDA PROPERTY STRINGS AUTO ON OFF)
include(device/cuda/toolkit.cmake)

set(THREADS_PREFER_PTHREAD_FLAG OFF) # nvcc does not take -pthread
find_package(Threads REQUIRED)
set(needs Threads::Threads ${CMAKE_DL_LIBS})

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS sources.txt version.txt)
file(STRINGS sources.txt sources REGEX "^[^#]")
if(cuda_nvcc)
  set(code "${CMAKE_CURRENT_BINARY_DIR}/device_cuda_code.c")
  set(kernels device/cuda/builtin.cu device/cuda/update.cu)
  add_custom_command(
    OUTPUT "${code}"
    COMMAND device/cuda/embed "${cuda_nvcc}" "${code}" ${kernels}
    DEPENDS device/cuda/embed ${kernels} device/builtin.h "${cuda_nvcc}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  list(APPEND sources "${code}")
  list(APPEND needs "${cuda_lib_dir}/libcudart.so")
else()
  list(FILTER sources EXCLUDE REGEX "^device/cuda/")
  list(APPEND sources device/cuda/disabled.c)
endif()

get_filename_component(public_include_dir ../include ABSOLUTE)
add_library(cuexec_objects OBJECT ${sources})
set_target_properties(cuexec_objects PROPERTIES
  C_STANDARD 11
  C_EXTENSIONS OFF
  C_VISIBILITY_PRESET hidden
  POSITION_INDEPENDENT_CODE ON
  UNITY_BUILD OFF) # files share the names of static functions
target_include_directories(cuexec_objects BEFORE PRIVATE . "${public_include_dir}")
target_include_directories(cuexec_objects SYSTEM PRIVATE ${cuda_include_dir})
target_compile_definitions(cuexec_objects PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)

# Without this flag, a prefetch for writing only fetches the line for reading.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mprfchw CUEXEC_HAS_PRFCHW)
if(CUEXEC_HAS_PRFCHW)
  target_compile_options(cuexec_objects PRIVATE -mprfchw)
endif()

# With no build type, CMake does not optimize. A level that the parent gives comes later and wins.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(PREPEND CMAKE_C_FLAGS "-O3 ")
endif()

add_library(cuexec_shared SHARED $<TARGET_OBJECTS:cuexec_objects>)
add_library(cuexec_static STATIC $<TARGET_OBJECTS:cuexec_objects>)
foreach(library cuexec_shared cuexec_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME cuexec)
  target_include_directories(${library} INTERFACE "${public_include_dir}")
  target_link_libraries(${library} PRIVATE ${needs})
endforeach()

# CMake records no path to cudart in a program that it links as CUDA.
if(cuda_nvcc)
  target_link_options(cuexec_static INTERFACE "$<HOST_LINK:LINKER:-rpath,${cuda_lib_dir}>")
endif()

set(version_script "${CMAKE_CURRENT_SOURCE_DIR}/cuexec.map")
target_link_options(cuexec_shared PRIVATE "LINKER:--version-script=${version_script}")
set_target_properties(cuexec_shared PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS "${version_script}")

add_library(cuexec::cuexec ALIAS cuexec_shared)
add_library(cuexec::static ALIAS cuexec_static)
