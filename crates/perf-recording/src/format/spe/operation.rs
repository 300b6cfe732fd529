//! The operation packet: what kind of operation was sampled.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Other,
    Load,
    Store,
    Branch,
}

impl Class {
    pub fn name(self) -> &'static str {
        ["other", "load", "store", "branch"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub class: Class,
    pub payload: u8,
}

impl Operation {
    /// From the payload, with the low bits of the header above it.
    #[inline]
    pub(super) fn new(value: u64) -> Self {
        let class = match (value >> 8, value & 1) {
            (1, 0) => Class::Load,
            (1, _) => Class::Store,
            (2, _) => Class::Branch,
            _ => Class::Other,
        };
        Self {
            class,
            payload: value as u8,
        }
    }

    #[inline]
    pub fn is_access(self) -> bool {
        matches!(self.class, Class::Load | Class::Store)
    }

    fn bit(self, place: u32) -> bool {
        self.payload >> place & 1 == 1
    }

    fn is_extended_access(self) -> bool {
        self.is_access() && self.payload & 0xe2 == 0x02
    }

    fn is_sve(self) -> bool {
        match self.class {
            Class::Load | Class::Store => self.payload & 0x0a == 0x08,
            Class::Other => self.payload & 0x89 == 0x08,
            Class::Branch => false,
        }
    }

    pub fn subclass(self) -> Option<&'static str> {
        Some(match (self.class, self.payload) {
            _ if self.is_sve() => "SVE",
            _ if self.is_extended_access() => "extended",
            (Class::Branch, payload) => {
                [None, Some("call"), Some("return"), Some("jump")][usize::from(payload >> 3 & 3)]?
            }
            (Class::Other, payload) if payload & 0x89 == 0x88 => "SME",
            (Class::Other, 4..8) => "SIMD",
            (Class::Other, 2..4) => "floating point",
            (Class::Other, _) => return None,
            (_, 0x00 | 0x01) => "general register",
            (_, 0x04 | 0x05) => "SIMD or floating point",
            (_, 0x14 | 0x15) => "allocation tag",
            (_, 0x20 | 0x21) => "memory copy",
            (_, 0x25) => "memory set",
            (_, 0x30 | 0x31) => "system register",
            (_, 0x40 | 0x41 | 0x44 | 0x45) => "guarded stack",
            _ => return None,
        })
    }

    pub fn is_conditional(self) -> Option<bool> {
        (self.class == Class::Branch || (self.class == Class::Other && self.payload < 8))
            .then(|| self.bit(0))
    }

    pub fn is_indirect(self) -> Option<bool> {
        (self.class == Class::Branch).then(|| self.bit(1))
    }

    fn extension(self, place: u32) -> Option<bool> {
        self.is_access()
            .then(|| self.is_extended_access() && self.bit(place))
    }

    pub fn is_atomic(self) -> Option<bool> {
        self.extension(2)
    }

    pub fn is_exclusive(self) -> Option<bool> {
        self.extension(3)
    }

    pub fn is_ordered(self) -> Option<bool> {
        self.extension(4)
    }

    pub fn is_predicated(self) -> Option<bool> {
        self.is_sve().then(|| self.bit(2))
    }

    pub fn is_gather(self) -> Option<bool> {
        (self.is_sve() && self.is_access()).then(|| self.bit(7))
    }

    pub fn vector_bits(self) -> Option<u32> {
        self.is_sve().then(|| 32 << (self.payload >> 4 & 7))
    }
}
