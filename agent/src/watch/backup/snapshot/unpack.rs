//! Tells a file's compression by its first bytes, and undoes it.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::{Contents, Error, zip};

/// Formats that may hold a good snapshot. Each has a mark at an offset.
const UNKNOWN_FORMATS: [(&str, usize, &[u8]); 10] = [
    ("zstd", 0, b"\x28\xb5\x2f\xfd"),
    ("xz", 0, b"\xfd7zXZ\0"),
    ("bzip2", 4, b"1AY&SY"),
    ("lz4", 0, b"\x04\x22\x4d\x18"),
    ("tar", 257, b"ustar"),
    ("age", 0, b"age-encryption.org/"),
    ("OpenSSL-encrypted", 0, b"Salted__"),
    ("PGP", 0, b"-----BEGIN PGP"),
    ("nested gzip", 0, b"\x1f\x8b\x08"),
    ("nested zip", 0, b"PK\x03\x04"),
];

/// Several times what one step of the window can take. Compressed data can go on for ever and give nothing.
const MAX_READ_IN_STEP: usize = 2 << 20;

/// Smaller than a step of the window, so that a plain file is read past it, with no copy.
const BUFFER_LENGTH: usize = 64 << 10;

/// Reads the database to its end.
pub type ReadDatabase<'a> = &'a mut dyn FnMut(&mut dyn Read) -> Result<Contents, Error>;

struct Metered<'a> {
    source: &'a mut dyn Read,
    read_in_step: &'a Cell<usize>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.read_in_step.get() > MAX_READ_IN_STEP {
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
    let (mut source, mut start) = (Metered { source, read_in_step }, Vec::new());
    source.by_ref().take(4).read_to_end(&mut start)?;
    let mut file = BufReader::with_capacity(BUFFER_LENGTH, start.as_slice().chain(source));
    match start[..] {
        [0x1f, 0x8b, ..] => read_database(&mut MultiGzDecoder::new(file)),
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => read_database(&mut ZlibDecoder::new(file)),
        [b'P', b'K', 3, 4] => zip::read(&mut file, read_database),
        _ => read_database(&mut file),
    }
}

/// Says what a file is, if it does not begin as a database does.
pub fn not_a_database(start: &[u8]) -> Error {
    let has_mark =
        |offset: usize, mark: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    match UNKNOWN_FORMATS.into_iter().find(|(_, offset, mark)| has_mark(*offset, mark)) {
        Some((format, ..)) => Error::Unsupported(format!(
            "its format is {format}, and only plain, gzip, zlib and zip files are read"
        )),
        None if start.is_empty() => Error::corrupt("it is empty"),
        None => Error::corrupt("it does not begin as an etcd snapshot does"),
    }
}
