//! The numbers of the format, under the names that `linux/perf_event.h` and perf's own headers give them.

// The types of records. Those from 64 up are written by perf.
pub const PERF_RECORD_MMAP: u32 = 1;
pub const PERF_RECORD_LOST: u32 = 2;
pub const PERF_RECORD_COMM: u32 = 3;
pub const PERF_RECORD_EXIT: u32 = 4;
pub const PERF_RECORD_THROTTLE: u32 = 5;
pub const PERF_RECORD_UNTHROTTLE: u32 = 6;
pub const PERF_RECORD_FORK: u32 = 7;
pub const PERF_RECORD_READ: u32 = 8;
pub const PERF_RECORD_SAMPLE: u32 = 9;
pub const PERF_RECORD_MMAP2: u32 = 10;
pub const PERF_RECORD_AUX: u32 = 11;
pub const PERF_RECORD_ITRACE_START: u32 = 12;
pub const PERF_RECORD_LOST_SAMPLES: u32 = 13;
pub const PERF_RECORD_SWITCH: u32 = 14;
pub const PERF_RECORD_SWITCH_CPU_WIDE: u32 = 15;
pub const PERF_RECORD_NAMESPACES: u32 = 16;
pub const PERF_RECORD_KSYMBOL: u32 = 17;
pub const PERF_RECORD_BPF_EVENT: u32 = 18;
pub const PERF_RECORD_CGROUP: u32 = 19;
pub const PERF_RECORD_TEXT_POKE: u32 = 20;
pub const PERF_RECORD_AUX_OUTPUT_HW_ID: u32 = 21;
pub const PERF_RECORD_CALLCHAIN_DEFERRED: u32 = 22;
pub const PERF_RECORD_HEADER_ATTR: u32 = 64;
pub const PERF_RECORD_HEADER_EVENT_TYPE: u32 = 65;
pub const PERF_RECORD_HEADER_TRACING_DATA: u32 = 66;
pub const PERF_RECORD_HEADER_BUILD_ID: u32 = 67;
pub const PERF_RECORD_FINISHED_ROUND: u32 = 68;
pub const PERF_RECORD_ID_INDEX: u32 = 69;
pub const PERF_RECORD_AUXTRACE_INFO: u32 = 70;
pub const PERF_RECORD_AUXTRACE: u32 = 71;
pub const PERF_RECORD_AUXTRACE_ERROR: u32 = 72;
pub const PERF_RECORD_THREAD_MAP: u32 = 73;
pub const PERF_RECORD_CPU_MAP: u32 = 74;
pub const PERF_RECORD_STAT_CONFIG: u32 = 75;
pub const PERF_RECORD_STAT: u32 = 76;
pub const PERF_RECORD_STAT_ROUND: u32 = 77;
pub const PERF_RECORD_EVENT_UPDATE: u32 = 78;
pub const PERF_RECORD_TIME_CONV: u32 = 79;
pub const PERF_RECORD_HEADER_FEATURE: u32 = 80;
pub const PERF_RECORD_COMPRESSED: u32 = 81;
pub const PERF_RECORD_FINISHED_INIT: u32 = 82;
pub const PERF_RECORD_COMPRESSED2: u32 = 83;
pub const PERF_RECORD_BPF_METADATA: u32 = 84;
pub const PERF_RECORD_SCHEDSTAT_CPU: u32 = 85;
pub const PERF_RECORD_SCHEDSTAT_DOMAIN: u32 = 86;

// A record's `misc`. Some bits mean another thing for each type.
pub const PERF_RECORD_MISC_CPUMODE_MASK: u16 = 7;
pub const PERF_RECORD_MISC_KERNEL: u16 = 1;
pub const PERF_RECORD_MISC_USER: u16 = 2;
pub const PERF_RECORD_MISC_HYPERVISOR: u16 = 3;
pub const PERF_RECORD_MISC_GUEST_KERNEL: u16 = 4;
pub const PERF_RECORD_MISC_GUEST_USER: u16 = 5;
pub const PERF_RECORD_MISC_PROC_MAP_PARSE_TIMEOUT: u16 = 1 << 12;
pub const PERF_RECORD_MISC_MMAP_DATA: u16 = 1 << 13;
pub const PERF_RECORD_MISC_COMM_EXEC: u16 = 1 << 13;
pub const PERF_RECORD_MISC_FORK_EXEC: u16 = 1 << 13;
pub const PERF_RECORD_MISC_SWITCH_OUT: u16 = 1 << 13;
pub const PERF_RECORD_MISC_EXACT_IP: u16 = 1 << 14;
pub const PERF_RECORD_MISC_SWITCH_OUT_PREEMPT: u16 = 1 << 14;
pub const PERF_RECORD_MISC_MMAP_BUILD_ID: u16 = 1 << 14;
pub const PERF_RECORD_MISC_BUILD_ID_SIZE: u16 = 1 << 15;
pub const PERF_RECORD_MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;

// An attr's `type`.
pub const PERF_TYPE_HARDWARE: u32 = 0;
pub const PERF_TYPE_SOFTWARE: u32 = 1;
pub const PERF_TYPE_TRACEPOINT: u32 = 2;
pub const PERF_TYPE_HW_CACHE: u32 = 3;
pub const PERF_TYPE_BREAKPOINT: u32 = 5;

pub const PERF_COUNT_SW_TASK_CLOCK: u64 = 1;

// An attr's `sample_type`.
pub const PERF_SAMPLE_IP: u64 = 1;
pub const PERF_SAMPLE_TID: u64 = 1 << 1;
pub const PERF_SAMPLE_TIME: u64 = 1 << 2;
pub const PERF_SAMPLE_ADDR: u64 = 1 << 3;
pub const PERF_SAMPLE_READ: u64 = 1 << 4;
pub const PERF_SAMPLE_CALLCHAIN: u64 = 1 << 5;
pub const PERF_SAMPLE_ID: u64 = 1 << 6;
pub const PERF_SAMPLE_CPU: u64 = 1 << 7;
pub const PERF_SAMPLE_PERIOD: u64 = 1 << 8;
pub const PERF_SAMPLE_STREAM_ID: u64 = 1 << 9;
pub const PERF_SAMPLE_RAW: u64 = 1 << 10;
pub const PERF_SAMPLE_BRANCH_STACK: u64 = 1 << 11;
pub const PERF_SAMPLE_REGS_USER: u64 = 1 << 12;
pub const PERF_SAMPLE_STACK_USER: u64 = 1 << 13;
pub const PERF_SAMPLE_WEIGHT: u64 = 1 << 14;
pub const PERF_SAMPLE_DATA_SRC: u64 = 1 << 15;
pub const PERF_SAMPLE_IDENTIFIER: u64 = 1 << 16;
pub const PERF_SAMPLE_TRANSACTION: u64 = 1 << 17;
pub const PERF_SAMPLE_REGS_INTR: u64 = 1 << 18;
pub const PERF_SAMPLE_PHYS_ADDR: u64 = 1 << 19;
pub const PERF_SAMPLE_AUX: u64 = 1 << 20;
pub const PERF_SAMPLE_CGROUP: u64 = 1 << 21;
pub const PERF_SAMPLE_DATA_PAGE_SIZE: u64 = 1 << 22;
pub const PERF_SAMPLE_CODE_PAGE_SIZE: u64 = 1 << 23;
pub const PERF_SAMPLE_WEIGHT_STRUCT: u64 = 1 << 24;

// An attr's `branch_sample_type`.
pub const PERF_SAMPLE_BRANCH_ANY: u64 = 1 << 3;
pub const PERF_SAMPLE_BRANCH_CALL_STACK: u64 = 1 << 11;
pub const PERF_SAMPLE_BRANCH_HW_INDEX: u64 = 1 << 17;
pub const PERF_SAMPLE_BRANCH_COUNTERS: u64 = 1 << 19;

// An attr's `read_format`.
pub const PERF_FORMAT_TOTAL_TIME_ENABLED: u64 = 1;
pub const PERF_FORMAT_TOTAL_TIME_RUNNING: u64 = 1 << 1;
pub const PERF_FORMAT_ID: u64 = 1 << 2;
pub const PERF_FORMAT_GROUP: u64 = 1 << 3;
pub const PERF_FORMAT_LOST: u64 = 1 << 4;

// Entries of a callchain that set the mode of those after them. All from the last one up are such markers.
pub const PERF_CONTEXT_HV: u64 = -32i64 as u64;
pub const PERF_CONTEXT_KERNEL: u64 = -128i64 as u64;
pub const PERF_CONTEXT_USER: u64 = -512i64 as u64;
pub const PERF_CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
pub const PERF_CONTEXT_MAX: u64 = -4095i64 as u64;

// The flags of an AUX record.
pub const PERF_AUX_FLAG_TRUNCATED: u64 = 1;
pub const PERF_AUX_FLAG_PARTIAL: u64 = 1 << 2;
pub const PERF_AUX_FLAG_COLLISION: u64 = 1 << 3;

// The flags of a KSYMBOL record.
pub const PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER: u16 = 1;

// What an EVENT_UPDATE record sets.
pub const PERF_EVENT_UPDATE__UNIT: u64 = 0;
pub const PERF_EVENT_UPDATE__SCALE: u64 = 1;
pub const PERF_EVENT_UPDATE__NAME: u64 = 2;

// The forms of a CPU_MAP record.
pub const PERF_CPU_MAP__CPUS: u16 = 0;
pub const PERF_CPU_MAP__MASK: u16 = 1;

// The features of the header.
pub const HEADER_TRACING_DATA: u64 = 1;
pub const HEADER_BUILD_ID: u64 = 2;
pub const HEADER_HOSTNAME: u64 = 3;
pub const HEADER_OSRELEASE: u64 = 4;
pub const HEADER_VERSION: u64 = 5;
pub const HEADER_ARCH: u64 = 6;
pub const HEADER_NRCPUS: u64 = 7;
pub const HEADER_CPUDESC: u64 = 8;
pub const HEADER_CPUID: u64 = 9;
pub const HEADER_TOTAL_MEM: u64 = 10;
pub const HEADER_CMDLINE: u64 = 11;
pub const HEADER_EVENT_DESC: u64 = 12;
pub const HEADER_CPU_TOPOLOGY: u64 = 13;
pub const HEADER_NUMA_TOPOLOGY: u64 = 14;
pub const HEADER_PMU_MAPPINGS: u64 = 16;
pub const HEADER_GROUP_DESC: u64 = 17;
pub const HEADER_STAT: u64 = 19;
pub const HEADER_CACHE: u64 = 20;
pub const HEADER_MEM_TOPOLOGY: u64 = 22;
pub const HEADER_DIR_FORMAT: u64 = 24;
pub const HEADER_CPU_PMU_CAPS: u64 = 28;
pub const HEADER_CLOCK_DATA: u64 = 29;
pub const HEADER_HYBRID_TOPOLOGY: u64 = 30;
pub const HEADER_PMU_CAPS: u64 = 31;
pub const HEADER_E_MACHINE: u64 = 33;
pub const HEADER_CLN_SIZE: u64 = 34;

// Where each field of `perf_mem_data_src` starts.
pub const PERF_MEM_LVL_SHIFT: u32 = 5;
pub const PERF_MEM_SNOOP_SHIFT: u32 = 19;
pub const PERF_MEM_LOCK_SHIFT: u32 = 24;
pub const PERF_MEM_TLB_SHIFT: u32 = 26;
pub const PERF_MEM_LVLNUM_SHIFT: u32 = 33;
pub const PERF_MEM_REMOTE_SHIFT: u32 = 37;
pub const PERF_MEM_SNOOPX_SHIFT: u32 = 38;
pub const PERF_MEM_BLK_SHIFT: u32 = 40;
pub const PERF_MEM_HOPS_SHIFT: u32 = 43;

// The values of those fields.
pub const PERF_MEM_OP_LOAD: u64 = 1 << 1;
pub const PERF_MEM_OP_STORE: u64 = 1 << 2;
pub const PERF_MEM_OP_PFETCH: u64 = 1 << 3;
pub const PERF_MEM_OP_EXEC: u64 = 1 << 4;
pub const PERF_MEM_LVL_NA: u64 = 1;
pub const PERF_MEM_LVL_HIT: u64 = 1 << 1;
pub const PERF_MEM_LVL_MISS: u64 = 1 << 2;
pub const PERF_MEM_LVL_L1: u64 = 1 << 3;
pub const PERF_MEM_LVL_LFB: u64 = 1 << 4;
pub const PERF_MEM_LVL_L2: u64 = 1 << 5;
pub const PERF_MEM_LVL_L3: u64 = 1 << 6;
pub const PERF_MEM_LVL_LOC_RAM: u64 = 1 << 7;
pub const PERF_MEM_LVL_REM_RAM1: u64 = 1 << 8;
pub const PERF_MEM_LVL_REM_RAM2: u64 = 1 << 9;
pub const PERF_MEM_LVL_REM_CCE1: u64 = 1 << 10;
pub const PERF_MEM_LVL_REM_CCE2: u64 = 1 << 11;
pub const PERF_MEM_LVL_IO: u64 = 1 << 12;
pub const PERF_MEM_LVL_UNC: u64 = 1 << 13;
pub const PERF_MEM_LVLNUM_L1: u64 = 1;
pub const PERF_MEM_LVLNUM_L2: u64 = 2;
pub const PERF_MEM_LVLNUM_L3: u64 = 3;
pub const PERF_MEM_LVLNUM_L4: u64 = 4;
pub const PERF_MEM_LVLNUM_L2_MHB: u64 = 5;
pub const PERF_MEM_LVLNUM_MSC: u64 = 6;
pub const PERF_MEM_LVLNUM_L0: u64 = 7;
pub const PERF_MEM_LVLNUM_UNC: u64 = 8;
pub const PERF_MEM_LVLNUM_CXL: u64 = 9;
pub const PERF_MEM_LVLNUM_IO: u64 = 10;
pub const PERF_MEM_LVLNUM_ANY_CACHE: u64 = 11;
pub const PERF_MEM_LVLNUM_LFB: u64 = 12;
pub const PERF_MEM_LVLNUM_RAM: u64 = 13;
pub const PERF_MEM_LVLNUM_PMEM: u64 = 14;
pub const PERF_MEM_LVLNUM_NA: u64 = 15;
pub const PERF_MEM_SNOOP_NA: u64 = 1;
pub const PERF_MEM_SNOOP_NONE: u64 = 1 << 1;
pub const PERF_MEM_SNOOP_HIT: u64 = 1 << 2;
pub const PERF_MEM_SNOOP_MISS: u64 = 1 << 3;
pub const PERF_MEM_SNOOP_HITM: u64 = 1 << 4;
pub const PERF_MEM_SNOOPX_FWD: u64 = 1;
pub const PERF_MEM_SNOOPX_PEER: u64 = 1 << 1;
pub const PERF_MEM_LOCK_LOCKED: u64 = 1 << 1;
pub const PERF_MEM_TLB_HIT: u64 = 1 << 1;
pub const PERF_MEM_TLB_MISS: u64 = 1 << 2;
pub const PERF_MEM_TLB_WK: u64 = 1 << 5;
pub const PERF_MEM_BLK_DATA: u64 = 1 << 1;
pub const PERF_MEM_BLK_ADDR: u64 = 1 << 2;
