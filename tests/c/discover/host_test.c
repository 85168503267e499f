// Discovery of the host on made-up machines, and the target that follows from it.
#include <sched.h>

#include "device/cpu/target.h"
#include "support/files.h"
#include "test.h"

static const int64_t gibibyte = 1 << 30;

// The registers are those of a processor with AVX-512.
static tg_probe make_machine(tg_arena *arena) {
    test_write_file(arena, "proc/cpuinfo",
                    "model\t\t: 17\nmodel name\t: Some CPU\nstepping\t: 1\n");
    test_write_file(arena, "proc/meminfo", "MemTotal:       16777216 kB\nMemFree: 12 kB\n");
    return (tg_probe){
        .root = test_folder(),
        .architecture = TG_ARCHITECTURE_X86_64,
        .cpuid_1_ecx = 0xfffa3203,
        .cpuid_7_ebx = 0xf1bf07ab,
        .xcr0 = 0xe7,
        .allowed_cpus = 16,
        .first_cpu = 2,
    };
}

static tg_host discover(const tg_probe *probe) {
    tg_host host;
    CHECK_OK(tg_host_discover(probe, &host));
    return host;
}

static tg_target target_of(const tg_probe *probe, tg_settings settings) {
    tg_host host = discover(probe);
    return tg_cpu_target(&host, &settings);
}

static void check_isa(const tg_probe *probe, tg_isa isa, int vector_bytes) {
    tg_target target = target_of(probe, (tg_settings){0});
    CHECK_EQUAL(target.isa, isa);
    CHECK_EQUAL(target.vector_bytes, vector_bytes);
}

TEST(an_instruction_set_needs_the_processor_and_the_system) {
    tg_probe probe = make_machine(arena);
    check_isa(&probe, TG_ISA_AVX512, 64);
    probe.xcr0 = 0x07;
    check_isa(&probe, TG_ISA_AVX2, 32);
    probe.xcr0 = 0x03;
    check_isa(&probe, TG_ISA_SSE2, 16);
    probe.xcr0 = 0xe7;
    probe.cpuid_7_ebx &= ~(1U << 30); // BW
    check_isa(&probe, TG_ISA_AVX2, 32);
    probe.cpuid_1_ecx &= ~(1U << 12); // FMA
    check_isa(&probe, TG_ISA_SSE2, 16);
    probe.architecture = TG_ARCHITECTURE_ARM64;
    check_isa(&probe, TG_ISA_NEON, 16);
    probe.architecture = TG_ARCHITECTURE_OTHER;
    check_isa(&probe, TG_ISA_GENERIC, 16);
}

static void add_cache(tg_arena *arena, int index, const char *const values[4]) {
    const char *const names[] = {"level", "type", "size", "shared_cpu_list"};
    for (int i = 0; i < TG_COUNT_OF(names); i++) {
        test_write_file(
            arena,
            tg_arena_format(arena, "sys/devices/system/cpu/cpu2/cache/index%d/%s", index, names[i]),
            tg_arena_format(arena, "%s\n", values[i]));
    }
}

TEST(caches_are_those_of_the_first_allowed_core) {
    tg_probe probe = make_machine(arena);
    test_write_file(arena, "sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "2,10\n");
    add_cache(arena, 0, (const char *[]){"1", "Data", "48K", "2,10"});
    add_cache(arena, 1, (const char *[]){"1", "Instruction", "32K", "2,10"});
    add_cache(arena, 2, (const char *[]){"2", "Unified", "2048K", "2,10"});
    add_cache(arena, 3, (const char *[]){"3", "Unified", "32768K", "0-15"});
    tg_host host = discover(&probe);
    CHECK_STRING(host.name, "Some CPU");
    CHECK_EQUAL(host.near_cache_bytes, 48 << 10);
    CHECK_EQUAL(host.core_cache_bytes, 2 << 20);
    CHECK_EQUAL(host.cpus, 16);
    CHECK_EQUAL(host.memory_bytes, 16 * gibibyte);

    add_cache(arena, 2, (const char *[]){"2", "Unified", "2048K", "0-3"});
    CHECK_EQUAL(discover(&probe).core_cache_bytes, 0);
}

TEST(version_2_groups_give_the_tightest_limit_above) {
    tg_probe probe = make_machine(arena);
    test_write_file(arena, "proc/self/cgroup", "1:name=systemd:/other\n0::/pods/job\n");
    test_write_file(arena, "proc/self/mountinfo",
                    "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                    "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
    test_write_file(arena, "sys/fs/cgroup/pods/job/cpu.max", "max 100000\n");
    test_write_file(arena, "sys/fs/cgroup/pods/job/memory.max", "1073741824\n");
    test_write_file(arena, "sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
    test_write_file(arena, "sys/fs/cgroup/pods/memory.max", "max\n");
    test_write_file(arena, "sys/fs/cgroup/other/cpu.max", "100000 100000\n");
    CHECK_EQUAL(discover(&probe).cpus, 3);
    CHECK_EQUAL(discover(&probe).memory_bytes, gibibyte);
    probe.allowed_cpus = 2;
    CHECK_EQUAL(discover(&probe).cpus, 2);
}

TEST(version_1_groups_are_found_under_a_container_mount) {
    tg_probe probe = make_machine(arena);
    test_write_file(arena, "proc/self/cgroup",
                    "5:cpuset:/elsewhere\n4:memory:/docker/f00\n3:cpu,cpuacct:/docker/f00/job\n");
    test_write_file(arena, "proc/self/mountinfo",
                    "31 30 0:27 /docker/f00 /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
                    "32 30 0:28 /docker/f00 /cg/memory ro - cgroup cgroup rw,memory\n");
    test_write_file(arena, "cg/cpu/cpu.cfs_quota_us", "-1\n");
    test_write_file(arena, "cg/cpu/cpu.cfs_period_us", "100000\n");
    test_write_file(arena, "cg/cpu/job/cpu.cfs_quota_us", "5000\n");
    test_write_file(arena, "cg/cpu/job/cpu.cfs_period_us", "100000\n");
    test_write_file(arena, "cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
    CHECK_EQUAL(discover(&probe).cpus, 1);
    CHECK_EQUAL(discover(&probe).memory_bytes, 16 * gibibyte);
    test_write_file(arena, "cg/memory/memory.limit_in_bytes", "2147483648\n");
    CHECK_EQUAL(discover(&probe).memory_bytes, 2 * gibibyte);
}

TEST(a_machine_that_tells_nothing_still_has_a_target) {
    tg_probe probe = {.root = test_folder()};
    test_write_file(arena, "proc/self/cgroup", "::\n0\n\n");
    test_write_file(arena, "proc/self/mountinfo", " - cgroup\n1 2 3 - cgroup2\n");
    test_write_file(arena, "proc/meminfo", "MemTotal: 99999999999999999999999 kB");
    CHECK_STRING(discover(&probe).name, "CPU");
    CHECK_EQUAL(discover(&probe).memory_bytes, 0);
    tg_target target = target_of(&probe, (tg_settings){0});
    CHECK(target.threads == 1 && target.near_cache_bytes > 0 && target.core_cache_bytes > 0);
}

TEST(variables_choose_the_threads) {
    tg_probe probe = make_machine(arena);
    CHECK_EQUAL(target_of(&probe, (tg_settings){0}).threads, 16);
    CHECK_EQUAL(target_of(&probe, (tg_settings){.openmp_threads = 3}).threads, 3);
    CHECK_EQUAL(target_of(&probe, (tg_settings){.openmp_threads = 64}).threads, 16);
    CHECK_EQUAL(target_of(&probe, (tg_settings){.threads = 20, .openmp_threads = 3}).threads, 20);
    probe.allowed_cpus = 1000;
    CHECK_EQUAL(target_of(&probe, (tg_settings){0}).threads, TG_MAX_THREADS);
}

TEST(this_machine_is_as_the_compiler_and_the_mask_say) {
    int cpu = sched_getcpu();
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(cpu, &mask);
    CHECK(sched_setaffinity(0, sizeof mask, &mask) == 0);
    CHECK_EQUAL(tg_probe_this_machine().first_cpu, cpu);

    const tg_host *host = NULL;
    CHECK_OK(tg_host_get(&host));
    CHECK_EQUAL(host->cpus, 1);
    CHECK(host->memory_bytes > 0);
#if defined(__x86_64__)
    CHECK_EQUAL(tg_cpu_supports(host, TG_ISA_AVX2),
                __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
    CHECK_EQUAL(tg_cpu_supports(host, TG_ISA_AVX512), __builtin_cpu_supports("avx512vl") != 0);
#endif
}
