# The toolkit. Meson's dependency('cuda') would pass over one that does not fit and take the next.
cudart_dep = dependency('', required: false)
cuda_version = ''
cuda_include_dir = ''
cuda_lib_dir = ''
if get_option('cuda').disabled()
  subdir_done()
endif

# Meson runs this file again whenever a build file changes, perhaps without CUDA_PATH.
find_toolkit = find_program('find-toolkit')
kept = run_command('cat', meson.project_build_root() / 'nvcc.txt', check: false).stdout().strip()
search = run_command(find_toolkit, kept, check: false)
if search.returncode() != 0
  error(search.stderr().strip() + '. To build without CUDA, disable the option "cuda".')
elif search.stdout() == ''
  get_option('cuda').require(false, error_message: 'there is no CUDA toolkit; set CUDA_PATH')
  subdir_done()
endif

toolkit = search.stdout().split('\n')
cuda_version = toolkit[0]
cuda_nvcc = toolkit[1]
cuda_include_dir = toolkit[2]
cuda_lib_dir = toolkit[3]
cudart_dep = declare_dependency(
  compile_args: '-isystem' + cuda_include_dir,
  dependencies: cc.find_library('cudart', dirs: cuda_lib_dir, static: false),
  version: cuda_version,
)

builtin_code = custom_target(
  input: ['builtin.cu', 'update.cu'],
  output: 'device_cuda_code.c',
  depend_files: '../builtin.h',
  command: [find_program('embed'), cuda_nvcc, '@OUTPUT@', '@INPUT@'],
)
