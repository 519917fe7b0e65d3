# | suite     | what it runs                                                          |
# |-----------|-----------------------------------------------------------------------|
# | host      | the tests on the host device                                          |
# | gpu       | the same tests on GPU 0; `--setup sanitizer` adds compute-sanitizer   |
# | gpu-fault | the tests that fault or reset GPU 0 on purpose                        |
# | gpu-peer  | the examples with NCCL and PyTorch, too large for compute-sanitizer   |
# | api       | checks on the headers and on the libraries' symbols                   |
subdir('support')

both = ['host', 'gpu']
on_default_runtime = {'CUEXEC_TEST_LEAK_CHECK': 'no'}
provokes_errors = {'CUEXEC_TEST_API_ERRORS': 'no'}

# Each program is PATH.c, in the folder that is named after the layer of lib/ that it tests.
# A row with 'steps' can use support/steps.h.
programs = {
  'base/helpers': {'suites': ['host'], 'steps': true, 'wrap': ['nanosleep']},
  'base/messages': {'suites': both},
  'base/spinning': {'suites': ['host'], 'wrap': ['cx_cpus']},
  'device/broken_drivers': {
    'suites': ['host'],
    'cudart': true,
    'wrap': ['cudaDriverGetVersion', 'cudaGetDeviceCount', 'cudaSetDevice'],
  },
  'device/choice': {'suites': both, 'env': on_default_runtime},
  'device/growth': {'suites': ['host'], 'steps': true},
  'device/own_cuda_calls': {'suites': ['gpu'], 'cudart': true, 'env': provokes_errors},
  'device/registration': {'suites': ['gpu'], 'cudart': true},
  'future/callback_contexts': {'suites': both},
  'future/closure_contexts': {'suites': both},
  'future/combinators': {'suites': both},
  'future/destructors': {'suites': ['host']},
  'future/event_loops': {'suites': both},
  'future/fork_join': {'suites': ['host']},
  'future/futures': {'suites': both},
  'future/growth': {'suites': ['host'], 'steps': true},
  'future/races': {'suites': both},
  'runtime/bad_input': {'suites': both},
  'runtime/faults': {'suites': ['host', 'gpu-fault']},
  'runtime/health': {'suites': both},
  'runtime/lifetime': {'suites': both},
  'runtime/reentry': {'suites': both},
  'runtime/shutdown': {'suites': both},
  'fence/driver_sync': {'suites': ['gpu'], 'cudart': true},
  'fence/independence': {'suites': both},
  'fence/progress': {'suites': both},
  'fence/queues': {'suites': both},
  'fence/sync_each': {'suites': ['host', 'gpu-fault']},
  'batch/chains': {'suites': both},
  'batch/child_kernels': {'suites': both, 'env': provokes_errors},
  'batch/closures': {'suites': both},
  'batch/cuda_changes': {'suites': ['gpu'], 'cudart': true},
  'batch/cuda_closures': {'suites': ['gpu'], 'cudart': true, 'env': provokes_errors},
  'batch/nodes': {'suites': both},
  'batch/property': {'suites': both, 'env': provokes_errors},
  'batch/statistics': {'suites': both},
  'batch/updates': {'suites': both},
  'sched/bounds': {'suites': both},
  'sched/coalescing': {'suites': both, 'env': provokes_errors},
  'sched/failing_calls': {'suites': both},
  'sched/growth': {'suites': ['host'], 'steps': true},
  'sched/held_faults': {'suites': ['host', 'gpu-fault']},
  'sched/native_handles': {'suites': both},
  'sched/order': {'suites': both},
  'sched/sticky_errors': {'suites': both},
  'sched/turns': {'suites': both},
  'ops/cached': {'suites': both},
  'ops/event_property': {'suites': both},
  'ops/events': {'suites': both},
  'ops/failing_calls': {'suites': both},
  'ops/holds': {'suites': both},
  'ops/host_fns': {'suites': both},
  'ops/launches': {'suites': both, 'env': provokes_errors},
  'ops/macros': {'suites': both},
  'ops/registrations': {'suites': both},
  'ops/sync_all': {'suites': both},
  'memory/bad_input': {'suites': both},
  'memory/buffers': {'suites': both, 'env': provokes_errors},
  'memory/copies': {'suites': both},
  'memory/copy_property': {'suites': both},
  'memory/cuda': {'suites': ['gpu'], 'cudart': true, 'env': provokes_errors},
  'memory/deadlocks': {'suites': both},
  'memory/failing_calls': {'suites': both},
  'memory/faults': {'suites': ['host', 'gpu-fault']},
  'memory/growth': {'suites': ['host'], 'steps': true},
  'memory/ledger': {'suites': ['host']},
  'memory/own': {'suites': both},
  'memory/pinned': {'suites': both},
  'memory/pressure': {'suites': both},
  'memory/scratch': {'suites': both},
  'memory/shared_buffers': {'suites': both},
  'lend/loans': {'suites': both},
  'graph/cuda': {'suites': ['gpu'], 'cudart': true, 'env': provokes_errors},
  'graph/failures': {'suites': both, 'env': provokes_errors},
  'graph/graphs': {'suites': both},
  'graph/growth': {'suites': ['host'], 'steps': true},
  'pool/bad_input': {'suites': both},
  'pool/growth': {'suites': ['host'], 'steps': true},
  'pool/leases': {'suites': both},
  'pool/nesting': {'suites': both},
  'pool/pools': {'suites': both, 'env': on_default_runtime},
  'pool/tasks': {'suites': both},
}

# Programs take turns on the GPU: a gate in one would slow the others. Each test has an alarm, which
# ends a hang well before this timeout.
suite_options = {
  'host': {'timeout': 300},
  'gpu': {'timeout': 300, 'is_parallel': false},
  'gpu-fault': {'timeout': 300, 'is_parallel': false},
  'gpu-peer': {'timeout': 300, 'is_parallel': false},
}

foreach path, row : programs
  name = path.replace('/', '-')
  cudart = row.get('cudart', false) ? [cudart_dep] : []
  if cudart.length() > 0 and not cudart_dep.found()
    continue
  endif
  link_args = []
  foreach function : row.get('wrap', [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  program = executable(
    'test-' + name,
    path + '.c',
    dependencies: [row.get('steps', false) ? steps_dep : [], support_dep, cudart],
    c_args: 'host' in row['suites'] ? [] : '-DPROGRAM_FLAGS=ONLY_GPU',
    link_args: link_args,
    link_language: 'c',
  )
  foreach suite : row['suites']
    device = suite == 'host' ? 'host' : 'gpu'
    test(
      f'@name@-@device@',
      program,
      args: device,
      env: row.get('env', {}),
      suite: suite,
      kwargs: suite_options[suite],
    )
  endforeach
endforeach

subdir('examples')
subdir('api')
subdir('abi')
subdir('load')
# A cross build may have no C++ compiler, and this machine's Python cannot load its library.
if add_languages('cpp', native: false, required: not meson.is_cross_build())
  subdir('cpp')
endif
subdir('thrust')
if not meson.is_cross_build()
  subdir('python')
endif
subdir('guest')
subdir('sweep')
subdir('nvtx')

add_test_setup(
  'sanitizer',
  exe_wrapper: find_program('support/sanitize'),
  env: {'CUEXEC_TEST_INSTRUMENTED': '1'},
  exclude_suites: ['host', 'gpu-fault', 'gpu-peer', 'api'],
  timeout_multiplier: 2,
)
