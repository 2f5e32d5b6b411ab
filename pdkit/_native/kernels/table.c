/* The instruction sets of builds.txt: which one each extends, and whether this CPU can run it. */
#include "api.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* __builtin_cpu_supports also asks whether the system saves the registers, but Clang's lacks these two names. */
static int has_bit(unsigned leaf, unsigned subleaf, int word, int bit) {
    unsigned words[4];
    return __get_cpuid_count(leaf, subleaf, words, words + 1, words + 2, words + 3) && words[word] >> bit & 1;
}

static int list_extensions(pd_isa *isas) {
#define HAS __builtin_cpu_supports
    const int f16c = has_bit(1, 0, 2, 29), avx_vnni = has_bit(7, 1, 0, 4);
    const int avx2 = HAS("avx2") && HAS("fma") && HAS("bmi2") && f16c;
    const int avx512 = avx2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
    const int vnni = avx512 && HAS("avx512vnni");
    isas[0] = (pd_isa){"avx2", "generic", avx2};
    isas[1] = (pd_isa){"avx2_vnni", "avx2", avx2 && avx_vnni};
    isas[2] = (pd_isa){"avx512", "avx2", avx512};
    isas[3] = (pd_isa){"avx512_vnni", "avx512", vnni};
    isas[4] = (pd_isa){"avx512_bf16", "avx512_vnni", vnni && HAS("avx512bf16")};
    return 5;
}

#elif defined(__aarch64__)
#if defined(__ARM_FEATURE_DOTPROD)
/* The compiler's target promises it, as that of every Mac does. */
static int has_dot_product(void) { return 1; }
#elif defined(__linux__)
#include <sys/auxv.h>
static int has_dot_product(void) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#elif defined(__APPLE__)
#include <sys/sysctl.h>
static int has_dot_product(void) {
    int present = 0;
    size_t size = sizeof present;
    return !sysctlbyname("hw.optional.arm.FEAT_DotProd", &present, &size, NULL, 0) && present;
}
#elif defined(__FreeBSD__)
#include <sys/auxv.h>
static int has_dot_product(void) {
    unsigned long features = 0;
    return !elf_aux_info(AT_HWCAP, &features, sizeof features) && features & HWCAP_ASIMDDP;
}
#else
static int has_dot_product(void) { return 0; }
#endif

static int list_extensions(pd_isa *isas) {
    isas[0] = (pd_isa){"neon", "generic", 1};
    isas[1] = (pd_isa){"neon_dot", "neon", has_dot_product()};
    return 2;
}

#else
static int list_extensions(pd_isa *isas) { return 0; }
#endif

int pd_list_isas(pd_isa *isas) {
    isas[0] = (pd_isa){"generic", NULL, 1};
    return 1 + list_extensions(isas + 1);
}
