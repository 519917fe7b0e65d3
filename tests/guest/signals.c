/* The library's threads take no signals, and its waits do not notice the caller's. */
#include "../support/support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define WAIT (50 * MILLISECOND)

static bool blocks(const char *status, int number)
{
    const char *line = strstr(status, "SigBlk:");
    if (!line) {
        skip(); /* some sandboxes do not say */
        return false;
    }
    return strtoull(line + strlen("SigBlk:"), NULL, 16) >> (number - 1) & 1;
}

static void check_mask(const char *status, void *crash_blockers)
{
    const int asynchronous[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1, SIGUSR2,  SIGPIPE,
                                SIGALRM, SIGTERM, SIGCHLD, SIGPROF, SIGRTMIN, SIGRTMAX};
    for (size_t i = 0; i < COUNT(asynchronous); i++)
        assert_true(blocks(status, asynchronous[i]));
    *(size_t *)crash_blockers += blocks(status, SIGSEGV);
}

/* Until a new thread first runs, it has its parent's name, and libc blocks all of its signals. */
static bool have_right_masks(const char *prefix)
{
    size_t crash_blockers = 0;
    return threads_visit(prefix, check_mask, &crash_blockers) > 0 && !crash_blockers;
}

TEST(each_kind_of_thread_of_the_library_blocks_all_but_the_signals_of_a_crash)
{
    struct gate *gate = gate_host(fx.stream);
    const char *const names[] = {"cuexec-owner", "cuexec-watcher", "cuexec-helper",
                                 "cuexec-standby"};
    for (size_t i = 0; i < COUNT(names); i++)
        assert_eventually(have_right_masks(names[i]));
    gate_open(gate);
}

static size_t threads_unnamed(void)
{
    return threads_alive() - threads_named("cuexec-");
}

TEST(the_library_starts_no_thread_without_a_name, NO_RUNTIME | OWN_PROCESS | ONLY_HOST)
{
    /* A sanitizer adds a thread of its own with the first. */
    struct gate *bystander = gate_new();
    thread_start(gate_pass, bystander);
    size_t before = threads_unnamed();
    cuexec_runtime_options options = fixture_options();
    options.watchdog_ns = HOUR;
    fixture_start(options);
    struct gate *gate = gate_host(fx.stream);
    assert_eventually(threads_unnamed() == before);
    assert_eventually(have_right_masks("cuexec-"));
    gate_open(gate);
    gate_open(bystander);
}

TEST(starting_a_runtime_leaves_the_callers_mask_alone, NO_RUNTIME | ONLY_HOST)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    assert_ok(start_on(fx.device));
    sigset_t after;
    pthread_sigmask(SIG_UNBLOCK, &mask, &after);
    assert_true(sigismember(&after, SIGUSR2) && !sigismember(&after, SIGUSR1));
}

static pthread_t target;
static atomic_bool is_over;
static atomic_size_t signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static cuexec_status pester(void *arg)
{
    (void)arg;
    while (!is_over) {
        pthread_kill(target, SIGUSR1);
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    return CUEXEC_OK;
}

/* The signals go on until the wait ends, so one that they restarted would never end. */
static void assert_times_out_under_signals(cuexec_fn wait, void *arg)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    target = pthread_self();
    is_over = false;
    struct thread *sender = thread_start(pester, NULL);
    cuexec_status status;
    uint64_t waited;
    do {
        signals = 0;
        uint64_t start = now_ns();
        status = wait(arg);
        waited = now_ns() - start;
    } while (signals == 0);
    is_over = true;
    assert_ok(thread_join(sender));
    assert_status(status, CUEXEC_PENDING);
    assert_true(waited >= WAIT);
}

static cuexec_status wait_a_while(void *future)
{
    return cuexec_future_wait_for(future, WAIT);
}

static cuexec_status lease_a_while(void *pool)
{
    cuexec_lease lease;
    return cuexec_pool_lease_for(pool, WAIT, &lease);
}

TEST(signals_neither_shorten_nor_restart_a_timed_wait_for_a_sync)
{
    struct gate *gate = gate_stream(fx.stream);
    cuexec_future *sync = cuexec_stream_sync(fx.stream);
    assert_times_out_under_signals(wait_a_while, sync);
    gate_open(gate);
    assert_ok(cuexec_future_await(sync));
}

TEST(signals_neither_shorten_nor_restart_a_timed_wait_for_a_lease, ONLY_HOST)
{
    cuexec_pool *pool = pool_of(1);
    lease_from(pool);
    assert_times_out_under_signals(lease_a_while, pool);
}
