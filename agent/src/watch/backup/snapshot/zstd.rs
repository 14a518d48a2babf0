//! A zstd file. `pzstd` writes many frames, each after one that is to be skipped.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::Error;
use crate::text::bytes;

/// The decoder holds this much in memory. Only `--long` and `--ultra` need more.
pub const MAX_WINDOW: usize = 8 << 20;

pub struct Decoder<R> {
    source: Source<R>,
    frame: FrameDecoder,
    is_in_frame: bool,
}

/// ruzstd wraps a source's failure in its own errors, so the failure is kept here.
struct Source<R> {
    inner: R,
    failure: Option<io::Error>,
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map_err(|error| self.failure.insert(error).kind().into())
    }
}

impl<R: BufRead> Decoder<R> {
    pub fn new(inner: R) -> Self {
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(MAX_WINDOW as u64);
        Self { source: Source { inner, failure: None }, frame, is_in_frame: false }
    }

    fn start_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.source) {
            Ok(()) => self.is_in_frame = true,
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length, ..
            })) => {
                let length = u64::from(length);
                if io::copy(&mut self.source.inner.by_ref().take(length), &mut io::sink())? < length {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            Err(error) => return Err(self.explain(error)),
        }
        Ok(())
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.is_in_frame = false;
        match self.frame.get_checksum_from_data() {
            Some(stated) if Some(stated) != self.frame.get_calculated_checksum() => {
                Err(io::Error::other("the checksum does not match"))
            }
            _ => Ok(()),
        }
    }

    fn explain(&mut self, error: FrameDecoderError) -> io::Error {
        let unsupported = |why| io::Error::other(Error::Unsupported(format!("it is a zstd file that {why}")));
        self.source.failure.take().unwrap_or_else(|| match error {
            FrameDecoderError::WindowSizeTooBig { requested, max } => unsupported(format!(
                "needs a window of {}, and the limit is {}",
                bytes(requested),
                bytes(max)
            )),
            FrameDecoderError::DictNotProvided { .. } => unsupported("needs a dictionary".into()),
            _ if self.source.inner.fill_buf().is_ok_and(<[u8]>::is_empty) => {
                io::ErrorKind::UnexpectedEof.into()
            }
            _ => io::Error::other("it is not valid zstd"),
        })
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if !self.is_in_frame {
                if self.source.inner.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.start_frame()?;
            } else if self.frame.can_collect() > 0 {
                return self.frame.read(buffer);
            } else if self.frame.is_finished() {
                self.end_frame()?;
            } else if let Err(error) =
                self.frame.decode_blocks(&mut self.source, BlockDecodingStrategy::UptoBlocks(1))
            {
                return Err(self.explain(error));
            }
        }
    }
}
