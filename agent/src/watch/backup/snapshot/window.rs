//! A view of a stream that moves forward, and hashes what it leaves behind.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use ring::digest::{Context, SHA256};

use super::HASH_LENGTH;

/// A multiple of every page size, and small enough to stay in the processor's cache.
const STEP: usize = 256 << 10;

/// Holds a page's table of elements, an inline bucket, or a key with the start of its value.
const LOOKAHEAD: usize = 20 << 10;

pub struct Window<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    filled: usize,
    offset: u64,
    hash: Context,
}

impl<'a> Window<'a> {
    pub fn open(source: &'a mut dyn Read) -> io::Result<Self> {
        let (buffer, hash) = (vec![0; STEP + LOOKAHEAD], Context::new(&SHA256));
        let mut window = Self { source, buffer, filled: 0, offset: 0, hash };
        window.fill()?;
        Ok(window)
    }

    /// Where [`Self::bytes`] begins in the stream.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    /// The part of [`Self::bytes`] that the next window will not show again.
    pub fn step(&self) -> Range<usize> {
        0..if self.is_last() { self.filled } else { STEP }
    }

    fn is_last(&self) -> bool {
        self.filled < self.buffer.len()
    }

    /// Moves one step. False, with no move, at the end of the stream.
    pub fn advance(&mut self) -> io::Result<bool> {
        if self.is_last() {
            return Ok(false);
        }
        self.hash.update(&self.buffer[..STEP]);
        self.buffer.copy_within(STEP.., 0);
        (self.offset, self.filled) = (self.offset + STEP as u64, LOOKAHEAD);
        self.fill().map(|()| true)
    }

    /// At the end of the stream: whether its last bytes are the SHA-256 of all the others.
    pub fn ends_with_own_hash(mut self) -> bool {
        self.buffer[..self.filled].split_last_chunk::<HASH_LENGTH>().is_some_and(|(rest, stated)| {
            self.hash.update(rest);
            self.hash.finish().as_ref() == stated
        })
    }

    fn fill(&mut self) -> io::Result<()> {
        while self.filled < self.buffer.len() {
            match self.source.read(&mut self.buffer[self.filled..]) {
                Ok(0) => break,
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
