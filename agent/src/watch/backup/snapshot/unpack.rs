//! Tells a file's compression by its first bytes, and undoes it.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::{Contents, Error, zip, zstd};

/// Several times what one step of the window can take. Compressed data can go on for ever and give nothing.
const MAX_READ_IN_STEP: usize = 2 << 20;

/// Smaller than a step of the window, so that a plain file is read past it, with no copy.
const BUFFER_LENGTH: usize = 64 << 10;

/// Reads the database to its end.
pub type ReadDatabase<'a> = &'a mut dyn FnMut(&mut dyn Read) -> Result<Contents, Error>;

struct Metered<'a> {
    source: &'a mut dyn Read,
    read_in_step: &'a Cell<usize>,
    limit: usize,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.read_in_step.get() > self.limit {
            return Err(io::Error::other(Error::corrupt("its compressed data goes on and holds nothing")));
        }
        self.source.read(buffer).inspect(|count| self.read_in_step.update(|read| read + count))
    }
}

/// The caller resets `read_in_step` whenever the database has moved a step.
pub fn unpack(
    source: &mut dyn Read,
    read_in_step: &Cell<usize>,
    read_database: ReadDatabase,
) -> Result<Contents, Error> {
    let mut start = Vec::new();
    (&mut *source).take(4).read_to_end(&mut start)?;
    let is_zstd = matches!(start[..], [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18]);
    // zstd's decoder gives nothing until its window is full.
    let limit = MAX_READ_IN_STEP + if is_zstd { zstd::MAX_WINDOW } else { 0 };
    let source = Metered { source, read_in_step, limit };
    let mut file = BufReader::with_capacity(BUFFER_LENGTH, start.as_slice().chain(source));
    match start[..] {
        [0x1f, 0x8b, ..] => read_database(&mut MultiGzDecoder::new(file)),
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => read_database(&mut ZlibDecoder::new(file)),
        [b'P', b'K', 3, 4] => zip::read(&mut file, read_database),
        _ if is_zstd => read_database(&mut zstd::Decoder::new(file)),
        _ => read_database(&mut file),
    }
}
