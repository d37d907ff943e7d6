/* Checks that show Besra's message: through cmocka, or on their own where that is not to be had. */
#ifndef BESRA_TESTS_CHECK_H
#define BESRA_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <besra/besra.h>
#ifdef WITHOUT_CMOCKA
#define fail_msg(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr))
#else
#include <cmocka.h>
#endif

static besra_error last_error __attribute__((unused));

/* The abort is never reached. It tells static analysis that a failure does not return. */
#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fail_msg(__VA_ARGS__);                                                                     \
        abort();                                                                                   \
    } while (0)
/* The call's last argument is &last_error. */
#define CHECK(call) REQUIRE((call) == BESRA_OK, "%s", last_error.message)

#endif
