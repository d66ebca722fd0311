//! Copies to and from the host, through two pinned buffers.
//!
//! The driver copies pageable memory at a fraction of the bus's speed. So the caller fills or
//! drains one buffer, with all its threads and casting as it goes, while the other is in flight.

use std::ops::Range;

use cust::event::{Event, EventFlags};
use cust::sys::{cuMemcpyDtoHAsync_v2, cuMemcpyHtoDAsync_v2};
use mxnd_tensor::Result;

use crate::Gpu;
use crate::driver::Checked;
use crate::memory::Pinned;

/// A multiple of every element size.
const CHUNK: usize = 16 << 20;

struct Stage {
    memory: Pinned,
    /// Recorded after the last copy that uses `memory`.
    copied: Event,
}

impl Stage {
    fn wait(&self) -> Result<usize> {
        self.copied.synchronize().or_cannot("finish work on the GPU")?;
        Ok(self.memory.0 as usize)
    }
}

#[derive(Default)]
pub(crate) struct Staging(Vec<Stage>);

impl Staging {
    /// Returns the staging buffer that was used least recently, allocating it if need be. The other
    /// buffer, if there is one, is then at index 0.
    fn turn(&mut self) -> Result<&Stage> {
        if self.0.len() < 2 {
            let copied = Event::new(EventFlags::DISABLE_TIMING).or_cannot("create an event")?;
            self.0.push(Stage { memory: Pinned::new(CHUNK)?, copied });
        } else {
            self.0.swap(0, 1);
        }
        Ok(&self.0[self.0.len() - 1])
    }
}

fn chunks(bytes: usize) -> impl Iterator<Item = Range<usize>> {
    (0..bytes).step_by(CHUNK).map(move |start| start..bytes.min(start + CHUNK))
}

impl Gpu {
    /// Queues a copy of `bytes` bytes to the device address `to`. For each chunk, `fill` is called
    /// with its range of bytes and the host address at which to write them.
    ///
    /// # Safety
    /// `to` must be that many bytes of this device's memory.
    pub unsafe fn upload(
        &self,
        to: usize,
        bytes: usize,
        mut fill: impl FnMut(Range<usize>, usize) -> Result<()>,
    ) -> Result<()> {
        let _current = self.enter()?;
        let mut staging = self.staging.borrow_mut();
        for range in chunks(bytes) {
            let stage = staging.turn()?;
            fill(range.clone(), stage.wait()?)?;
            let (to, from) = ((to + range.start) as u64, stage.memory.0.cast());
            // SAFETY: both sides hold the range, and the stage is left alone until `copied`.
            unsafe { cuMemcpyHtoDAsync_v2(to, from, range.len(), self.stream.as_inner()) }
                .or_cannot("copy to the GPU")?;
            stage.copied.record(&self.stream).or_cannot("copy to the GPU")?;
        }
        Ok(())
    }

    /// Waits for queued work, and then copies `bytes` bytes from the device address `from`. For
    /// each chunk, `drain` is called with its range of bytes and the host address at which to read
    /// them.
    ///
    /// # Safety
    /// `from` must be that many bytes of this device's memory.
    pub unsafe fn download(
        &self,
        from: usize,
        bytes: usize,
        mut drain: impl FnMut(Range<usize>, usize) -> Result<()>,
    ) -> Result<()> {
        let _current = self.enter()?;
        let mut staging = self.staging.borrow_mut();
        self.wait()?;
        let mut in_flight = None;
        for range in chunks(bytes) {
            let stage = staging.turn()?;
            let (to, from) = (stage.memory.0.cast(), (from + range.start) as u64);
            // SAFETY: both sides hold the range; earlier copies of the stage are ahead in the stream.
            unsafe { cuMemcpyDtoHAsync_v2(to, from, range.len(), self.stream.as_inner()) }
                .or_cannot("copy from the GPU")?;
            stage.copied.record(&self.stream).or_cannot("copy from the GPU")?;
            if let Some(earlier) = in_flight.replace(range) {
                drain(earlier, staging.0[0].wait()?)?;
            }
        }
        if let Some((range, stage)) = in_flight.zip(staging.0.last()) {
            drain(range, stage.wait()?)?;
        }
        Ok(())
    }
}
