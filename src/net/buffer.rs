//! A queue of bytes that holds memory only while it holds bytes.

use std::cell::RefCell;
use std::fs;
use std::sync::LazyLock;

use rlimit::Resource;

/// How much idle memory a thread keeps, so that a busy one does not allocate.
const SPARE_BYTES: usize = 8 * 1024 * 1024;
const FIRST_CAPACITY: usize = 1024;
/// The most that a buffer grows by in one step.
const LARGEST_LEAP: usize = 1024 * 1024 * 1024;

#[derive(Default)]
struct Spares {
    vectors: Vec<Vec<u8>>,
    bytes: usize,
}

thread_local! {
    static SPARES: RefCell<Spares> = RefCell::default();
}

#[derive(Default)]
pub struct Buffer {
    data: Vec<u8>,
    /// How much of `data` has been consumed.
    start: usize,
}

impl Buffer {
    #[inline]
    pub fn len(&self) -> usize {
        self.data.len() - self.start
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.data[self.start..]
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        if self.data.capacity() - self.data.len() < bytes.len() {
            self.make_room();
        }
        self.data.extend_from_slice(bytes);
    }

    fn make_room(&mut self) {
        if self.data.capacity() == 0 {
            self.data = take_spare();
        } else if self.data.capacity() >= SPARE_BYTES && are_unused_pages_free() {
            // Each doubling would copy it, and hold both copies.
            let _ = self.data.try_reserve(LARGEST_LEAP.min(32 * self.data.capacity()));
        }
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
        if self.start == self.data.len() {
            self.clear();
        } else if self.start > self.len() {
            // Moving only the smaller half keeps the total cost linear.
            self.data.drain(..self.start);
            self.start = 0;
            if self.data.capacity() > SPARE_BYTES && self.data.len() < SPARE_BYTES {
                self.data.shrink_to(2 * self.data.len());
            }
        }
    }

    pub fn clear(&mut self) {
        self.start = 0;
        keep_spare(std::mem::take(&mut self.data));
    }

    /// Frees the memory that this thread has kept for reuse.
    pub fn release_spares() {
        SPARES.take();
    }
}

/// Under a limit on address space or strict overcommit they are not, and to reserve them would make
/// other allocations fail.
#[cold]
fn are_unused_pages_free() -> bool {
    static IS_STRICT: LazyLock<bool> = LazyLock::new(|| {
        fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
    });
    let is_unlimited =
        |resource: Resource| resource.get_soft().is_ok_and(|it| it == rlimit::INFINITY);
    is_unlimited(Resource::AS) && is_unlimited(Resource::DATA) && !*IS_STRICT
}

fn take_spare() -> Vec<u8> {
    SPARES.with_borrow_mut(|spares| {
        let spare = spares.vectors.pop().inspect(|vector| spares.bytes -= vector.capacity());
        spare.unwrap_or_else(|| Vec::with_capacity(FIRST_CAPACITY))
    })
}

fn keep_spare(mut vector: Vec<u8>) {
    SPARES.with_borrow_mut(|spares| {
        if vector.capacity() > 0 && spares.bytes + vector.capacity() <= SPARE_BYTES {
            vector.clear();
            spares.bytes += vector.capacity();
            spares.vectors.push(vector);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_out_in_order_and_an_empty_buffer_holds_nothing() {
        let mut buffer = Buffer::default();
        buffer.push(b"abcde");
        buffer.consume(3);
        buffer.push(b"f");
        buffer.consume(1);
        assert_eq!(buffer.bytes(), b"ef");
        buffer.consume(2);
        assert!(buffer.is_empty());
        assert_eq!(buffer.data.capacity(), 0);
    }
}
