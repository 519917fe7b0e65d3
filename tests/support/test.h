/* Declaring tests. The main() of every program is `PROGRAM host|gpu [GLOB]`, where GLOB picks
 * tests by name.
 *
 *     TEST(the_sentence_that_it_proves) { ... }
 *     TEST(another_one, ONLY_GPU | OWN_PROCESS) { ... }
 *
 * | variable                   | effect                                                       |
 * |----------------------------|--------------------------------------------------------------|
 * | CUEXEC_TEST_REQUIRE_GPU=1  | a missing GPU is a failure, not a skip                       |
 * | CUEXEC_TEST_INSTRUMENTED=1 | a tool slows the GPU, and some of its calls wait for kernels |
 * | CUEXEC_TEST_SEED=N         | the first seed of the random tests                           |
 */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <stdbool.h>
#include <sys/types.h>

enum test_flag {
    ONLY_HOST = 1 << 0,
    ONLY_GPU = 1 << 1,
    /* Runs in a fresh process: for the default runtime, and for what ruins a GPU's context. */
    OWN_PROCESS = 1 << 2,
    /* The fixture starts no runtime, so the library has no thread when the test begins. */
    NO_RUNTIME = 1 << 3,
    /* Runs in a fresh process, which must end through exit(EXIT_ON_PURPOSE) and print nothing. If
     * the body returns, so does main(), and nothing is released. */
    EXITS = 1 << 4,
    /* Skipped on an instrumented GPU. Behind a gate it queues hundreds of kernels or builds many
     * graphs, and compute-sanitizer then waits for the gate within the driver's calls. */
    UNINSTRUMENTED = 1 << 5,
    /* With OWN_PROCESS: CUDA loads all code at once there. */
    EAGER_LOADING = 1 << 6,
};

enum {
    EXIT_ON_PURPOSE = 42,
    EXIT_SKIPPED = 77,
    EXIT_NOT_STARTED = 127,
    EXIT_SIGNALLED = 128, /* plus the signal */
};

struct test {
    const char *name;
    void (*body)(void);
    unsigned flags;
    struct test *next;
};

void test_add(struct test *test);

/* Whether a tool such as compute-sanitizer stands between this program and the GPU. */
bool test_is_instrumented(void);

/* Says why there is no GPU, and returns the exit status for that. */
int test_without_gpu(const char *why);

/* Runs a program to its end. Returns its exit status, as a shell would. */
int test_spawn(char *const *argv);

/* The same for a child that has been started. */
int test_reap(pid_t child);

/* What the build adds to every test of a program. */
#ifndef PROGRAM_FLAGS
#define PROGRAM_FLAGS 0
#endif

#define TEST(...) TEST_WITH_FLAGS(__VA_ARGS__, 0, 0)
#define TEST_WITH_FLAGS(name, flags, ...)                                       \
    static void name(void);                                                     \
    __attribute__((constructor)) static void add_##name(void)                   \
    {                                                                           \
        static struct test test = {#name, name, (flags) | PROGRAM_FLAGS, NULL}; \
        test_add(&test);                                                        \
    }                                                                           \
    static void name(void)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#endif
