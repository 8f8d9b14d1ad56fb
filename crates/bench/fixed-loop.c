/* The same work every time: about 10 ms of arithmetic. */
int main(void) {
    unsigned long state = 1;
    for (long i = 0; i < 8000000; i++) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
}
