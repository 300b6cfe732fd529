#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let [size, stream @ ..] = bytes {
        perf_recording::exercise::spe_records(stream, usize::from(*size) + 1);
    }
});
