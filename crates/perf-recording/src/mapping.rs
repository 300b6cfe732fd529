//! Mapped files that survive being cut short.
//!
//! Reading a page past the new end of a mapped file raises SIGBUS, which would end the process. A handler puts zeros in
//! the place of the missing pages and marks the mapping as cut. Whoever has read from a mapping asks
//! [`Mapping::is_cut`] before believing the result. Any other SIGBUS goes to the handler that was there before.

use std::{
    ffi::{c_int, c_void},
    fs::File,
    io,
    ops::Deref,
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use memmap2::{Mmap, UncheckedAdvice};

/// What the handler knows of one mapping. It may neither lock nor allocate, so slots are never freed, only reused.
#[derive(Default)]
struct Slot {
    start: AtomicUsize,
    /// 0 while the slot is free.
    end: AtomicUsize,
    is_cut: AtomicBool,
    is_shared: AtomicBool,
    next: OnceLock<&'static Slot>,
}

struct Registry {
    first: &'static Slot,
    page_size: usize,
    earlier_action: libc::sigaction,
}

static REGISTRY: OnceLock<Registry> = OnceLock::new();
/// The last slot of the list, and the free ones.
static POOL: Mutex<(Option<&'static Slot>, Vec<&'static Slot>)> = Mutex::new((None, Vec::new()));
static SHARED_CUTS: AtomicUsize = AtomicUsize::new(0);
static LEASED: AtomicUsize = AtomicUsize::new(0);

pub struct Mapping {
    bytes: Mmap,
    slot: &'static Slot,
    /// Set if it has no file.
    lease: Option<Lease>,
}

/// Bytes that count as held by mappings without a file, until this is dropped.
#[derive(Default)]
pub struct Lease(usize);

impl Lease {
    /// Changes it to `bytes`, unless it grows and all leases together would pass `most`.
    pub fn resize(&mut self, bytes: usize, most: usize) -> bool {
        let resized =
            |all: usize| Some(all - self.0 + bytes).filter(|&all| all <= most || bytes <= self.0);
        let is_granted = LEASED.fetch_update(SeqCst, SeqCst, resized).is_ok();
        self.0 = if is_granted { bytes } else { self.0 };
        is_granted
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        LEASED.fetch_sub(self.0, SeqCst);
    }
}

impl Mapping {
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the bytes are only read, as untrusted data with checked offsets, so a change to the file gives wrong
        // values and no wrong access. The pages that a cut takes away are replaced by the handler.
        let bytes = unsafe { Mmap::map(file) }?;
        let slot = take_slot();
        slot.start.store(bytes.as_ptr().addr(), SeqCst);
        slot.end.store(bytes.as_ptr().addr() + bytes.len(), SeqCst);
        Ok(Self {
            bytes,
            slot,
            lease: None,
        })
    }

    /// Bytes that have no file, and so are never cut or given back.
    pub fn of_memory(bytes: Mmap, lease: Lease) -> Self {
        Self {
            bytes,
            slot: take_slot(),
            lease: Some(lease),
        }
    }

    /// For a file whose readers cannot be told apart, such as a binary. It counts for [`shared_cuts`].
    pub fn shared(file: &File) -> io::Result<Self> {
        Self::new(file).inspect(|mapping| mapping.slot.is_shared.store(true, SeqCst))
    }

    /// Whether some bytes that were read are zeros in the place of the file's.
    pub fn is_cut(&self) -> bool {
        self.slot.is_cut.load(SeqCst)
    }

    /// Gives back the pages that were read.
    pub fn release(&self) {
        if self.lease.is_none() {
            // SAFETY: the map is of a file and read-only, so a dropped page reads the same when it is touched again.
            _ = unsafe { self.bytes.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

/// How many mappings from [`Mapping::shared`] have been cut so far, in the whole process.
pub fn shared_cuts() -> usize {
    SHARED_CUTS.load(SeqCst)
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.slot.end.store(0, SeqCst);
        self.slot.is_shared.store(false, SeqCst);
        self.slot.is_cut.store(false, SeqCst);
        POOL.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .1
            .push(self.slot);
    }
}

fn take_slot() -> &'static Slot {
    let (last, free) = &mut *POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(slot) = free.pop() {
        return slot;
    }
    let slot: &'static Slot = Box::leak(Box::default());
    match last.replace(slot) {
        Some(before) => _ = before.next.set(slot),
        None => install_handler(slot),
    }
    slot
}

fn install_handler(first: &'static Slot) {
    // SAFETY: zeros are a valid sigaction, each call gets pointers to live values, and the handler does only what is
    // allowed in one. The registry is complete before the handler can run.
    unsafe {
        let (mut action, mut earlier_action): (libc::sigaction, libc::sigaction) =
            std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, std::ptr::null(), &mut earlier_action);
        let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        _ = REGISTRY.set(Registry {
            first,
            page_size,
            earlier_action,
        });
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(registry) = REGISTRY.get() else {
        return;
    };
    // SAFETY: under SA_SIGINFO the kernel passes a valid record. Its address is only compared.
    let (is_fault, address) = unsafe { ((*info).si_code > 0, (*info).si_addr().addr()) };
    let holds = |slot: &&Slot| {
        // Another thread may be giving this slot to a new mapping.
        let end = slot.end.load(SeqCst);
        (slot.start.load(SeqCst)..end).contains(&address) && slot.end.load(SeqCst) == end
    };
    let mut slots = std::iter::successors(Some(registry.first), |slot| slot.next.get().copied());
    if is_fault && let Some(slot) = slots.find(holds) {
        if !slot.is_cut.swap(true, SeqCst) && slot.is_shared.load(SeqCst) {
            SHARED_CUTS.fetch_add(1, SeqCst);
        }
        let start = address & !(registry.page_size - 1);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the range is the rest of our own mapping, which the faulting thread keeps alive by reading it.
        let zeros = unsafe {
            libc::mmap(
                start as *mut c_void,
                slot.end.load(SeqCst) - start,
                libc::PROT_READ,
                flags,
                -1,
                0,
            )
        };
        if zeros != libc::MAP_FAILED {
            return;
        }
    }
    let earlier = &registry.earlier_action;
    if ![libc::SIG_DFL, libc::SIG_IGN].contains(&earlier.sa_sigaction) {
        type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
        type Plain = extern "C" fn(c_int);
        // SAFETY: the address is that of an installed handler, and SA_SIGINFO tells which signature it has.
        return unsafe {
            if earlier.sa_flags & libc::SA_SIGINFO == 0 {
                std::mem::transmute::<usize, Plain>(earlier.sa_sigaction)(signal)
            } else {
                std::mem::transmute::<usize, WithInfo>(earlier.sa_sigaction)(signal, info, context)
            }
        };
    }
    // SAFETY: this restores an action that sigaction gave us. A fault comes again when this handler returns, and a
    // signal that was sent is sent again.
    unsafe {
        libc::sigaction(signal, earlier, std::ptr::null_mut());
        if !is_fault {
            libc::raise(signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_cut_file_reads_as_zeros_and_says_so() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 1 << 20]).unwrap();
        let mapping = Mapping::shared(&file).unwrap();
        file.set_len(1).unwrap();
        assert_eq!((mapping[0], mapping.is_cut()), (7, false));
        assert_eq!(std::hint::black_box(mapping[1 << 19]), 0);
        assert!(mapping.is_cut());
        assert_eq!(shared_cuts(), 1);
        drop(mapping);
        assert!(!Mapping::new(&file).unwrap().is_cut());
    }
}
