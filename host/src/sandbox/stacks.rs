//! Limits the fiber stacks of a server. Each task that blocks has one, and `memory` does not count them.

use std::ops::Range;
use std::sync::Arc;

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use wasmtime::{Result, StackCreator, StackMemory, ensure};

const MAX_STACKS_PER_SERVER: usize = 16;

thread_local! {
    /// Each stack holds a reference. A server has its own thread, so this counts the stacks of one instance.
    static STACK_COUNTER: Arc<()> = Arc::default();
}

pub struct ServerStackCreator;

struct MappedStack {
    /// The address of the guard page, which is below the stack.
    mapping_start: usize,
    usable: Range<usize>,
    _counter: Arc<()>,
}

// SAFETY: each stack is a new anonymous mapping, which is page-aligned and zeroed, above an inaccessible page.
unsafe impl StackCreator for ServerStackCreator {
    fn new_stack(&self, size: usize, _zeroed: bool) -> Result<Box<dyn StackMemory>> {
        let counter = STACK_COUNTER.with(Arc::clone);
        ensure!(
            Arc::strong_count(&counter) <= MAX_STACKS_PER_SERVER + 1,
            "over {MAX_STACKS_PER_SERVER} of its tasks are blocked at once"
        );
        let page_size = rustix::param::page_size();
        let (size, protection) = (size.next_multiple_of(page_size), MprotectFlags::READ | MprotectFlags::WRITE);
        // SAFETY: the kernel chooses an unused address.
        let mapping =
            unsafe { mmap_anonymous(std::ptr::null_mut(), page_size + size, ProtFlags::empty(), MapFlags::PRIVATE) }?;
        let mapping_start = mapping.expose_provenance();
        let usable = mapping_start + page_size..mapping_start + page_size + size;
        let stack = MappedStack { mapping_start, usable, _counter: counter };
        // SAFETY: the range is within the new mapping.
        unsafe { mprotect(mapping.byte_add(page_size), size, protection) }?;
        Ok(Box::new(stack))
    }
}

// SAFETY: the ranges are those of the mapping, which lives as long as the value.
unsafe impl StackMemory for MappedStack {
    fn top(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.usable.end)
    }

    fn range(&self) -> Range<usize> {
        self.usable.clone()
    }

    fn guard_range(&self) -> Range<*mut u8> {
        std::ptr::with_exposed_provenance_mut(self.mapping_start)
            ..std::ptr::with_exposed_provenance_mut(self.usable.start)
    }
}

impl Drop for MappedStack {
    fn drop(&mut self) {
        // SAFETY: wasmtime drops a stack only when no fiber runs on it.
        unsafe {
            munmap(std::ptr::with_exposed_provenance_mut(self.mapping_start), self.usable.end - self.mapping_start)
        }
        .ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thread_has_a_limited_number_of_stacks() {
        let create_stack = || ServerStackCreator.new_stack(1 << 16, false);
        let mut stacks: Vec<_> = (0..MAX_STACKS_PER_SERVER).map(|_| create_stack().unwrap()).collect();
        assert!(create_stack().is_err());
        assert!(std::thread::spawn(move || create_stack().is_ok()).join().unwrap());
        stacks.pop();
        assert!(create_stack().is_ok());
    }
}
