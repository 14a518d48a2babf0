use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::os::unix::fs::MetadataExt;

use super::*;

/// Counts what is allocated under a thread's locals by another process than the tests' own.
struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

thread_local! {
    static OWN_PROCESS: Cell<Option<u32>> = const { Cell::new(None) };
    static BY_A_CHILD: Cell<u32> = const { Cell::new(0) };
}

// SAFETY: every call is passed on to the system's allocator as it is.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if OWN_PROCESS.get().is_some_and(|own| own != std::process::id()) {
            BY_A_CHILD.set(BY_A_CHILD.get() + 1);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn the_child_writes_only_to_the_filesystem_that_was_meant_and_allocates_nothing() {
    let dir = tempfile::tempdir_in("/dev/shm").unwrap();
    let device = dir.path().metadata().unwrap().dev();
    let (other, mounts) = (device + 1, own_mounts(device).unwrap());
    OWN_PROCESS.set(Some(std::process::id()));
    for (case, name, device, mounts, write, expected) in [
        ("a write", ".", device, vec![], true, Finding::Written),
        ("a look", ".", device, vec![], false, Finding::NotAsked),
        ("the mount has just gone", ".", other, vec![], true, Finding::Elsewhere),
        ("stat gives another number, as on btrfs", ".", other, mounts, true, Finding::Written),
        ("no directory", "gone", device, vec![], true, Finding::Failed(Errno::ENOENT)),
    ] {
        let dir = CString::new(dir.path().join(name).as_os_str().as_bytes()).unwrap();
        assert_eq!(child::run(&Request { dir, device, mounts, write }).unwrap().finding, expected, "{case}");
        assert_eq!(BY_A_CHILD.get(), 0, "{case}");
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}
