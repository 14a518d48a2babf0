//! A zip file with one entry, as k3s and RKE2 write it.
//!
//! Zip libraries start from the directory at the end of the file, which a stream reaches last.

use std::io::{BufRead, Read};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;

use super::bolt::{u16_at, u32_at, u64_at};
use super::unpack::ReadDatabase;
use super::{Contents, Error};

const STORED: u16 = 0;
const DEFLATED: u16 = 8;

const IS_ENCRYPTED: u16 = 1;
/// The header has no sizes, since the writer could not go back to it.
const SIZES_FOLLOW: u16 = 8;

/// The directory's one entry, with a name and two comments of the largest size.
const MAX_TAIL: u64 = 256 << 10;

pub fn read(file: &mut dyn BufRead, read_database: ReadDatabase) -> Result<Contents, Error> {
    let mut header = [0; 30];
    file.read_exact(&mut header)?;
    let [flags, method, name_length, extra_length] =
        [6, 8, 26, 28].map(|at| u16_at(&header, at).unwrap_or(0));
    let mut rest = vec![0; usize::from(name_length) + usize::from(extra_length)];
    file.read_exact(&mut rest)?;
    let unsupported =
        |what: &str| Err(Error::Unsupported(format!("it is a zip file {what}, which is not read")));
    let entry: Box<dyn Read> = match (method, stored_size(&header, &rest[name_length.into()..])) {
        _ if flags & IS_ENCRYPTED != 0 => return unsupported("with a password"),
        _ if rest[..name_length.into()].ends_with(b"/") => return unsupported("with folders"),
        (DEFLATED, _) => Box::new(DeflateDecoder::new(&mut *file)),
        (STORED, Some(size)) if size > 0 || flags & SIZES_FOLLOW == 0 => Box::new((&mut *file).take(size)),
        _ => return unsupported("whose entry is not deflated"),
    };
    let mut entry = CrcReader::new(entry);
    let contents = read_database(&mut entry)?;
    let checksum = entry.crc().sum();
    drop(entry);
    let mut tail = Vec::new();
    file.take(MAX_TAIL).read_to_end(&mut tail)?;
    match stated_checksum(&tail) {
        Some(stated) if stated == checksum => Ok(contents),
        Some(_) => Err(Error::corrupt("its content does not match the checksum in the zip directory")),
        // The next header comes after a descriptor of at most 24 bytes.
        None if find(&tail[..tail.len().min(28)], b"PK\x03\x04").is_some() => {
            unsupported("with several entries")
        }
        None => Err(Error::corrupt("its zip directory is cut short or damaged")),
    }
}

/// From the header, or from the Zip64 field among the `extra` ones.
fn stored_size(header: &[u8], mut extra: &[u8]) -> Option<u64> {
    let size = u32_at(header, 22)?;
    if size != u32::MAX {
        return Some(size.into());
    }
    while u16_at(extra, 0)? != 1 {
        extra = extra.get(4 + usize::from(u16_at(extra, 2)?)..)?;
    }
    u64_at(extra, 4)
}

/// `None` unless `tail` has a whole directory with one entry.
fn stated_checksum(tail: &[u8]) -> Option<u32> {
    let entry = find(tail, b"PK\x01\x02")?;
    let end = find(entry.get(46..)?, b"PK\x05\x06")?;
    // Zip64 writes the largest count here.
    let is_whole =
        matches!(u16_at(end, 10)?, 1 | u16::MAX) && end.len() >= 22 + usize::from(u16_at(end, 20)?);
    u32_at(entry, 16).filter(|_| is_whole)
}

/// The bytes from the first `mark` on.
fn find<'a>(bytes: &'a [u8], mark: &[u8]) -> Option<&'a [u8]> {
    bytes.windows(mark.len()).position(|window| window == mark).map(|start| &bytes[start..])
}
