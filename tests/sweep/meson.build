scenes = static_library(
  'test-scenes',
  'futures.c',
  'graphs.c',
  'memory.c',
  'streams.c',
  'tasks.c',
  'updates.c',
  dependencies: support_deps,
)

sweep_link_args = []
foreach function : ['cx_block_new', 'cx_block_free', 'free', 'munmap']
  sweep_link_args += '-Wl,--wrap=' + function
endforeach

sweep = executable(
  'test-sweep',
  'ledger.c',
  'sweep.c',
  link_with: scenes,
  dependencies: support_dep,
  link_args: sweep_link_args,
  link_language: 'c',
)
# Thousands of processes, each of which is slow to start under a sanitizer.
test('sweep-host', sweep, args: 'host', suite: 'host', timeout: 900)
test(
  'the-sweeps-use-every-exported-function',
  find_program('uses_all'),
  args: [cuexec_libs.get_shared_lib(), scenes],
  suite: 'api',
)
