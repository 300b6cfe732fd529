//! ELF files that are compressed as a whole: kernel modules, and the symbols in `.gnu_debugdata`.

use std::io::{self, Write};

/// The largest modules, with their debug information, are some 600 MB.
const MAX_BYTES: usize = 1 << 30;

/// The content of an xz, zstd or gzip file.
pub fn unpack(mut bytes: &[u8]) -> Option<Vec<u8>> {
    let mut content = Capped(Vec::new());
    match bytes {
        [0xfd, b'7', b'z', ..] => lzma_rs::xz_decompress(&mut bytes, &mut content).ok()?,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => zstd::stream::copy_decode(bytes, &mut content).ok()?,
        [0x1f, 0x8b, ..] => _ = io::copy(&mut flate2::bufread::GzDecoder::new(bytes), &mut content).ok()?,
        _ => return None,
    }
    Some(content.0)
}

struct Capped(Vec<u8>);

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(MAX_BYTES - self.0.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
