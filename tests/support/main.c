/* Picks the tests for one device and runs them with cmocka, each under an alarm. */
#include "check.h"
#include "child.h"
#include "fixture.h"
#include "logbook.h"
#include "memory.h"
#include "test.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
#ifdef __SANITIZE_THREAD__
    ALARM_SECONDS = 200, /* it makes some tests twenty times as slow */
#else
    ALARM_SECONDS = 40,
#endif
    INSTRUMENTED_ALARM_SECONDS = 200,
    EXIT_USAGE = 2,
};

static struct test *first_test, **last_link = &first_test;
static size_t test_count;
static char *program, *device_name;
static bool is_child;
static const char *_Atomic running;

void test_add(struct test *test)
{
    *last_link = test;
    last_link = &test->next;
    test_count++;
}

static void say(const char *text)
{
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        _exit(EXIT_FAILURE);
}

static void on_alarm(int number)
{
    (void)number;
    say("[  HUNG    ] ");
    say(running);
    say("\n");
    _exit(EXIT_FAILURE);
}

static void run_body(const struct test *test)
{
    running = test->name;
    alarm(test_is_instrumented() ? INSTRUMENTED_ALARM_SECONDS : ALARM_SECONDS);
    fixture_begin();
    if (!(test->flags & NO_RUNTIME))
        fixture_start(fixture_options());
    if (test->flags & EXITS)
        cuexec_log_set_hook(NULL, NULL);
    test->body();
}

static void run_here(void **state)
{
    const struct test *test = *state;
    if (test->flags & UNINSTRUMENTED && fx.gpu && test_is_instrumented())
        skip();
    run_body(test);
    fixture_verify();
}

static int clean_up(void **state)
{
    (void)state;
    fixture_end();
    return 0;
}

static void run_in_child(void **state)
{
    const struct test *test = *state;
    char *argv[] = {"env",       "CUDA_MODULE_LOADING=EAGER", program,
                    device_name, (char *)test->name,          "--child",
                    NULL};
    alarm(0); /* the child has its own */
    assert_int_equal(test_spawn(test->flags & EAGER_LOADING ? argv : argv + 2), EXIT_SUCCESS);
}

static void become_leaver(void)
{
    execlp(program, program, device_name, running, "--leaver", NULL);
}

static void run_to_exit(void **state)
{
    running = ((const struct test *)*state)->name;
    alarm(0);
    assert_int_equal(child_run(become_leaver), EXIT_ON_PURPOSE);
}

static int leave(const char *name)
{
    const struct test *test = first_test;
    while (strcmp(test->name, name) != 0)
        test = test->next;
    run_body(test);
    return EXIT_ON_PURPOSE;
}

static int run_matching(const char *glob)
{
    struct CMUnitTest *cases = calloc(test_count, sizeof *cases);
    if (!cases)
        return EXIT_FAILURE;
    size_t count = 0;
    for (struct test *test = first_test; test; test = test->next) {
        if (test->flags & (fx.gpu ? ONLY_HOST : ONLY_GPU) || fnmatch(glob, test->name, 0) != 0)
            continue;
        bool apart = test->flags & (OWN_PROCESS | EXITS) && !is_child;
        CMUnitTestFunction run_apart = test->flags & EXITS ? run_to_exit : run_in_child;
        cases[count++] = (struct CMUnitTest){.name = test->name,
                                             .test_func = apart ? run_apart : run_here,
                                             .teardown_func = apart ? NULL : clean_up,
                                             .initial_state = test};
    }
    if (count == 0)
        fprintf(stderr, "no test for %s matches %s\n", device_name, glob);
    bool passed = count > 0 && _cmocka_run_group_tests(device_name, cases, count, NULL, NULL) == 0;
    free(cases);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc < 2 || (strcmp(argv[1], "host") != 0 && strcmp(argv[1], "gpu") != 0)) {
        fprintf(stderr, "usage: %s host|gpu [GLOB]\n", argv[0]);
        return EXIT_USAGE;
    }
    program = argv[0];
    device_name = argv[1];
    is_child = argc > 3;
    setvbuf(stdout, NULL, _IOLBF, 0);
    running = "(start-up)";
    signal(SIGALRM, on_alarm);
    alarm(ALARM_SECONDS);
    unsetenv("CUEXEC_DEVICE");

    fx.device = CUEXEC_DEVICE_HOST;
    if (strcmp(device_name, "gpu") == 0) {
        const char *why;
        fx.gpu = gpu_find(&why);
        if (!fx.gpu)
            return test_without_gpu(why);
        fx.device = 0;
    }

    if (is_child && strcmp(argv[3], "--leaver") == 0)
        return leave(argv[2]);
    int status = run_matching(argc > 2 ? argv[2] : "*");
    running = "(exit)";
    alarm(ALARM_SECONDS);
    memory_close();
    return status;
}
