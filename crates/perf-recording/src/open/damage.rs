//! What was wrong with a file, summed up for one warning.

#[derive(Debug, Clone, Default)]
pub struct Damage {
    /// What the header promises and the file lacks.
    shortfall: Option<&'static str>,
    /// The cause and position of the first stretch that was skipped.
    first: Option<(&'static str, u64)>,
    stretches: u64,
    pub skipped_bytes: u64,
}

impl Damage {
    pub(crate) fn new(shortfall: Option<&'static str>) -> Self {
        Self {
            shortfall,
            ..Self::default()
        }
    }

    pub(crate) fn skip(&mut self, cause: &'static str, position: u64, length: usize) {
        self.absorb(Self {
            shortfall: None,
            first: Some((cause, position)),
            stretches: 1,
            skipped_bytes: length as u64,
        });
    }

    pub(crate) fn absorb(&mut self, later: Self) {
        self.first = self.first.or(later.first);
        self.stretches += later.stretches;
        self.skipped_bytes += later.skipped_bytes;
    }

    /// The cause, the offset and the bytes skipped, or `None` for a sound file of `size` bytes.
    pub fn describe(&self, size: u64) -> Option<String> {
        let Some((cause, offset)) = self.first else {
            return self
                .shortfall
                .map(|cause| format!("{cause}; read to offset {size}, 0 bytes skipped"));
        };
        let shortfall = self
            .shortfall
            .map(|cause| format!("{cause}; "))
            .unwrap_or_default();
        let places = if self.stretches > 1 {
            format!(" in {} places", self.stretches)
        } else {
            String::new()
        };
        Some(format!(
            "{shortfall}{cause} at offset {offset}, {} bytes skipped{places}",
            self.skipped_bytes
        ))
    }
}
