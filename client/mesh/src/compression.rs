//! The compressors that any file may have been through.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;

use crate::error::{Result, cause};

/// Twice the dictionary of `xz -9`, and zstd's own default; a header that asks for more is refused.
const XZ_MEMORY_KIB: u32 = 128 << 10;

pub(crate) struct Compression {
    pub name: &'static str,
    pub extension: &'static str,
    /// The bytes that its output begins with.
    pub magic: &'static [u8],
    open: fn(&[u8]) -> io::Result<Box<dyn Read + '_>>,
}

pub(crate) const COMPRESSIONS: [Compression; 3] = [
    Compression {
        name: "gzip",
        extension: "gz",
        magic: b"\x1f\x8b\x08",
        open: |bytes| Ok(Box::new(MultiGzDecoder::new(bytes))),
    },
    Compression {
        name: "xz",
        extension: "xz",
        magic: b"\xfd7zXZ\0",
        open: |bytes| Ok(Box::new(XzReader::new_mem_limit(bytes, true, XZ_MEMORY_KIB))),
    },
    Compression {
        name: "zstd",
        extension: "zst",
        magic: b"\x28\xb5\x2f\xfd",
        open: |bytes| Ok(Box::new(zstd::Decoder::with_buffer(bytes)?)),
    },
];

impl Compression {
    pub fn decompress(&self, compressed: &[u8], limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let reader = (self.open)(compressed);
        match reader.and_then(|reader| reader.take(limit + 1).read_to_end(&mut bytes)) {
            Ok(length) if length as u64 <= limit => Ok(bytes),
            Ok(_) => Err(cause!("it unpacks to over {limit} bytes; decompress it first")),
            // A browser may unpack a download and leave its name as it was.
            Err(_) if !compressed.starts_with(self.magic) => Err(cause!(
                "this is not {} data; if it is already unpacked, take .{} off its name",
                self.name,
                self.extension
            )),
            Err(error) => {
                Err(cause!("damaged {} data after {} bytes: {error}", self.name, bytes.len()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decompression_stops_at_the_limit() {
        let plain = include_bytes!("../tests/fixtures/house.obj");
        let files: [&[u8]; 3] = [
            include_bytes!("../tests/fixtures/house.obj.gz"),
            include_bytes!("../tests/fixtures/house.obj.xz"),
            include_bytes!("../tests/fixtures/house.obj.zst"),
        ];
        for (compression, file) in COMPRESSIONS.iter().zip(files) {
            assert_eq!(compression.decompress(file, plain.len() as u64).unwrap(), plain);
            let error = compression.decompress(file, 100).unwrap_err();
            assert_eq!(error.to_string(), "it unpacks to over 100 bytes; decompress it first");
        }
    }
}
