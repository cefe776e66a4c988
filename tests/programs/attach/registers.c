/* An extension that, as it is loaded, spins with known values in the wide registers until the file `done` appears.
 * It prints whether they, its signal mask and its alternate stack have stayed as they were. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

typedef unsigned long wide __attribute__((vector_size(32)));

__attribute__((target("avx2"))) static int spin(void) {
    wide a = {1, 2, 3, 4}, b = {5, 6, 7, 8}, step = {1, 1, 1, 1};
    unsigned long rounds = 1 << 22;
    for (unsigned long i = 0; i < rounds; i++) {
        a += step, b -= step;
        __asm__ volatile("" : "+x"(a), "+x"(b), "+x"(step));
    }
    return a[0] == 1 + rounds && a[3] == 4 + rounds && b[1] == 6 - rounds && b[2] == 7 - rounds;
}

void Init_registers(void) {
    sigset_t mask;
    stack_t before, after;
    int intact = 1;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    sigaltstack(NULL, &before);
    dprintf(1, "ready\n");
    while (access("done", F_OK) != 0) intact &= spin();
    sigprocmask(SIG_BLOCK, NULL, &mask);
    sigaltstack(NULL, &after);
    intact &= sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGUSR1);
    intact &= before.ss_sp == after.ss_sp && before.ss_flags == after.ss_flags;
    dprintf(1, "=> %s\n", intact ? "intact" : "changed");
}
