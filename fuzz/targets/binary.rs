#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| perf_recording::exercise::binary(bytes));
