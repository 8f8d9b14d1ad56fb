/* Passes if the stack holds a million numbers. Its last line shows that it ran to the end. */
#include <stdio.h>

#include "stack.h"

int main(void) {
    const long count = 1000000;
    for (long i = 0; i < count; i++) push(i);
    for (long i = count - 1, value; i >= 0; i--) {
        if (!pop(&value) || value != i) {
            printf("pop should have given %ld\n", i);
            return 1;
        }
    }
    puts("every number came back");
}
