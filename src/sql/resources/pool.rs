//! How a query's operators share the memory limit.
//!
//! In DataFusion's own pools, a merge of spilled runs takes all that is free, and an operator that cannot
//! spill then fails for want of a few megabytes. Here the two kinds each have half of the limit.

use std::{
    fmt,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use datafusion::{
    error::{DataFusionError, Result},
    execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation},
};

/// With less, an operator cannot hold the few batches that it needs to make progress.
const LEAST_SHARE: usize = 4 << 20;
/// A plan has many operators that hold next to nothing. While they leave room, each may take this much.
const ROOMY_SHARE: usize = 24 << 20;

#[derive(Debug, Default)]
pub struct Pool {
    limit: usize,
    /// How many operators can do with less memory, and what they hold.
    flexible_count: AtomicUsize,
    flexible: AtomicUsize,
    rigid: AtomicUsize,
}

/// A sort's merge is bounded without the pool: by its sort's share, or by the runs that it may read at a time.
fn is_merge(consumer: &MemoryConsumer) -> bool {
    ["ExternalSorterMerge", "SortPreservingMerge"]
        .iter()
        .any(|name| consumer.name().starts_with(name))
}

fn is_flexible(consumer: &MemoryConsumer) -> bool {
    consumer.can_spill() || is_merge(consumer)
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    fn total_of(&self, reservation: &MemoryReservation) -> &AtomicUsize {
        if is_flexible(reservation.consumer()) {
            &self.flexible
        } else {
            &self.rigid
        }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "halved"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.flexible_count
            .fetch_add(is_flexible(consumer).into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.flexible_count
            .fetch_sub(is_flexible(consumer).into(), Relaxed);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.total_of(reservation).fetch_add(additional, Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, freed: usize) {
        self.total_of(reservation).fetch_sub(freed, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let (half, rigid) = (self.limit / 2, self.rigid.load(Relaxed));
        let fits = if is_flexible(reservation.consumer()) {
            let budget = half.min(self.limit.saturating_sub(rigid));
            let share = budget / self.flexible_count.load(Relaxed).max(1);
            // A sort asks batch by batch, for memory that is already in use, and cannot do with fewer than two.
            let is_minimal = reservation.consumer().name().starts_with("ExternalSorter")
                && reservation.size() <= 2 * additional;
            // A grouping that holds next to nothing would free nothing by spilling.
            let is_first_batch = reservation.consumer().name().contains("AggregateStream")
                && reservation.size() <= additional / 16;
            let wanted = reservation.size() + additional;
            let has_room = self.flexible.load(Relaxed) + additional <= budget;
            is_minimal
                || is_first_batch
                || is_merge(reservation.consumer())
                || wanted <= share.max(LEAST_SHARE)
                || (has_room && wanted <= ROOMY_SHARE)
        } else {
            rigid + additional <= self.limit - self.flexible.load(Relaxed).min(half)
        };
        if !fits {
            return Err(DataFusionError::ResourcesExhausted(
                reservation.consumer().name().into(),
            ));
        }
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.flexible.load(Relaxed) + self.rigid.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes", self.limit)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn idle_operators_leave_their_share_to_the_busy_ones() {
        let pool: Arc<dyn MemoryPool> = Arc::new(Pool::new(256 << 20));
        let register = |_| {
            MemoryConsumer::new("Repartition")
                .with_can_spill(true)
                .register(&pool)
        };
        let operators: Vec<_> = (0..100).map(register).collect();
        // Half of the limit is theirs, which is room for six.
        let granted = operators.iter().filter(|it| it.try_grow(20 << 20).is_ok());
        assert_eq!(granted.count(), 6);
        assert!(operators[99].try_grow(LEAST_SHARE).is_ok());
    }
}
