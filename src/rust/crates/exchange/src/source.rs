//! A reader for a file that is being loaded. The file may be packed, which means compressed by
//! gzip.
//!
//! Packed bytes are inflated only as they are read. So the inflated file is never held in memory,
//! and a small file that inflates to a great deal of nonsense is refused as soon as the nonsense
//! starts.

use std::fs::File;
use std::io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
use std::io::{self, BufReader, Read, Seek};

use flate2::read::MultiGzDecoder;
use mxnd_tensor::{Result, interrupt};

use crate::files::{CHUNK, damaged, failed};

/// The greatest compression ratio that deflate can reach.
pub const MOST_INFLATION: u64 = 1032;

enum Reader {
    Plain(BufReader<File>),
    Gzip(Box<BufReader<MultiGzDecoder<File>>>),
}

pub struct Source {
    reader: Reader,
    position: u64,
    /// The size of the file itself.
    pub stored: u64,
}

impl Read for Source {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = match &mut self.reader {
            Reader::Plain(reader) => reader.read(bytes),
            Reader::Gzip(reader) => reader.read(bytes).map_err(|error| match error.kind() {
                InvalidInput => {
                    io::Error::new(InvalidData, format!("Its gzip data is damaged: {error}"))
                }
                _ => error,
            }),
        }?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Source {
    /// Reads `file` from its start, through gzip if it is `packed`.
    pub fn new(file: &File, packed: bool) -> Result<Source> {
        let mut file = file.try_clone().map_err(failed)?;
        let stored = file.rewind().and_then(|()| file.metadata()).map_err(failed)?.len();
        let reader = match packed {
            true => Reader::Gzip(BufReader::new(MultiGzDecoder::new(file)).into()),
            false => Reader::Plain(BufReader::new(file)),
        };
        Ok(Source { reader, position: 0, stored })
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.reader, Reader::Gzip(_))
    }

    /// An upper bound on the length of the contents. It is exact unless the file is packed.
    pub fn most(&self) -> u64 {
        self.stored.saturating_mul(if self.is_packed() { MOST_INFLATION } else { 1 })
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Seeks to `position`. Going backwards in a packed file inflates it again from the start, so
    /// callers should go forwards.
    pub fn go_to(&mut self, position: u64) -> Result<()> {
        match &mut self.reader {
            Reader::Plain(reader) => {
                reader.seek_relative(position as i64 - self.position as i64).map_err(failed)?;
                self.position = position;
                return Ok(());
            }
            Reader::Gzip(reader) if position < self.position => {
                *self = Source::new(reader.get_ref().get_ref(), true)?;
            }
            Reader::Gzip(_) => {}
        }
        let distance = position - self.position;
        match skip(self, distance)? == distance {
            true => Ok(()),
            false => Err(failed(UnexpectedEof.into())),
        }
    }

    /// The next `count` bytes, or as many as there are. Memory is only taken as they arrive.
    pub fn up_to(&mut self, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            interrupt::check()?;
            let step = (count - bytes.len() as u64).min(CHUNK as u64);
            if self.take(step).read_to_end(&mut bytes).map_err(failed)? == 0 {
                return Ok(bytes);
            }
        }
    }

    /// Checks that a packed file ends here. Call this after reading the format's last byte, since
    /// gzip's checksum comes after that and would otherwise not be verified.
    pub fn finish(&mut self) -> Result<()> {
        match self.is_packed() && !self.up_to(1)?.is_empty() {
            true => Err(damaged("It inflates to more data than its arrays hold")),
            false => Ok(()),
        }
    }
}

/// Discards up to `count` bytes, checking for interrupts, and returns how many there were.
pub fn skip(from: &mut impl Read, count: u64) -> Result<u64> {
    let mut done = 0;
    loop {
        interrupt::check()?;
        let mut stretch = from.take((count - done).min(CHUNK as u64));
        match io::copy(&mut stretch, &mut io::sink()).map_err(failed)? {
            0 => return Ok(done),
            step => done += step,
        }
    }
}
