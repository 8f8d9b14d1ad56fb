// Recursion that misses its base case: jailctl run examples/crash.c
#include <stdio.h>

static void count_down(long n) {
    if (n == 0) return;
    count_down(n - 2);
    printf("%ld\n", n);
}

int main(void) { count_down(5); }
