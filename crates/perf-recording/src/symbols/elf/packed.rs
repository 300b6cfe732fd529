//! ELF files that are compressed as a whole: kernel modules, and the symbols in `.gnu_debugdata`.

use std::io::Read;

/// The largest modules, with their debug information, are some 600 MB.
const MAX_BYTES: u64 = 1 << 30;

/// The content of an xz, zstd or gzip file.
pub fn unpack(bytes: &[u8]) -> Option<Vec<u8>> {
    let decoder: Box<dyn Read> = match bytes {
        [0xfd, b'7', b'z', ..] => {
            // The header alone decides how much the decoder allocates.
            let stream = liblzma::stream::Stream::new_stream_decoder(MAX_BYTES, 0).ok()?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(bytes, stream))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(bytes).ok()?),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::GzDecoder::new(bytes)),
        _ => return None,
    };
    let mut content = Vec::new();
    decoder.take(MAX_BYTES + 1).read_to_end(&mut content).ok()?;
    (content.len() as u64 <= MAX_BYTES).then_some(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_file_gives_nothing() {
        let content = b"not much of a module".repeat(50);
        for packed in [
            liblzma::encode_all(&content[..], 1).unwrap(),
            zstd::encode_all(&content[..], 1).unwrap(),
        ] {
            assert_eq!(unpack(&packed), Some(content.clone()));
            assert_eq!(unpack(&packed[..packed.len() - 9]), None);
        }
    }
}
