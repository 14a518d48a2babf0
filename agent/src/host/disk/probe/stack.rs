//! The child's stack. It shares the agent's memory, so an overflow must fault and not overwrite the heap.

use nix::errno::Errno;
use nix::libc::{self, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE, c_void};

/// The size of the stack, and of the guard below it. It is a whole number of pages on every architecture.
const SIZE: usize = 64 << 10;

pub struct Stack(*mut c_void);

#[allow(unsafe_code)]
impl Stack {
    pub fn new() -> nix::Result<Self> {
        // SAFETY: a new anonymous mapping, at an address that the kernel picks, overlaps nothing.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        };
        let stack = (start != MAP_FAILED).then(|| Self(start)).ok_or_else(Errno::last)?;
        // SAFETY: the range is the upper half of that mapping.
        Errno::result(unsafe { libc::mprotect(start.byte_add(SIZE), SIZE, PROT_READ | PROT_WRITE) })?;
        Ok(stack)
    }

    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        // SAFETY: the upper half is writable and initialised, and only `self` refers to it.
        unsafe { std::slice::from_raw_parts_mut(self.0.byte_add(SIZE).cast(), SIZE) }
    }
}

#[allow(unsafe_code)]
impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and no borrow of it is left.
        unsafe { libc::munmap(self.0, 2 * SIZE) };
    }
}
