/* What the test programs share. Each is bounded, so a broken fence fails a test and no more. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* "ok", or the name of errno, so that a test can check why a call failed. */
static inline const char *outcome(int failed) { return failed ? strerrorname_np(errno) : "ok"; }

/* Prints how many attempts succeeded and why the next did not; gives the exit status. */
static inline int report_count(long made, long wanted) {
    printf("%ld %s\n", made, outcome(made < wanted));
    return made < wanted;
}
