/* An extension that loses memory. It declares what it needs of Ruby, so it builds without Ruby's headers. */
#include <stdlib.h>
#include <string.h>

typedef unsigned long VALUE;
void rb_define_global_function(const char *name, VALUE (*function)(VALUE), int arity);
void __libc_free(void *block);

enum { BLOCK = 4096, BLOCKS_IN_MIB = 256, CHURNED = 48 * BLOCKS_IN_MIB };
static void *volatile blocks[CHURNED];

#define FILL(count) \
    for (int i = 0; i < (count); i++) blocks[i] = memset(malloc(BLOCK), 1, BLOCK)

/* Loses 1 MiB. Its symbol is that of the C++ function shop::grow(unsigned long). */
VALUE grow(VALUE self) __asm__("_ZN4shop4growEm");
VALUE grow(VALUE self) {
    FILL(BLOCKS_IN_MIB);
    return self;
}

/* Loses 1 MiB. Stripping the library takes its symbol away, and leaves that of the function before it. */
static VALUE hoard(VALUE self) {
    FILL(BLOCKS_IN_MIB);
    return self;
}

/* Takes 48 MiB and frees it all, by glibc's other name for free, which the sampler does not watch. */
static VALUE churn(VALUE self) {
    FILL(CHURNED);
    for (int i = 0; i < CHURNED; i++) __libc_free(blocks[i]);
    return self;
}

void Init_stock(void) {
    rb_define_global_function("grow", grow, 0);
    rb_define_global_function("hoard", hoard, 0);
    rb_define_global_function("churn", churn, 0);
}
