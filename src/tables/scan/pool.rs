//! The groups of all partitions of a scan, so that each stack is held and named once however many threads there are.
//!
//! A partition pours in its own groups when they grow many, and at its end. It then waits briefly for the others, and all
//! share out what has gathered. One that comes later keeps its groups, so the waiting decides no result.

use std::{
    sync::{
        Arc, Condvar, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use perf_recording::{locks::locked, recording::row::Part};

use super::{
    grouping::{Groups, Keys, Tally},
    stage::MAX_GROUPS,
};

const SHARDS: usize = 16;
/// Far longer than a chunk takes. A partition is later if it loads symbols, gets no core, or has no reader for its rows.
const PATIENCE: Duration = Duration::from_millis(200);
const ROWS_PER_SHARE: usize = 2048;

pub struct Pool {
    /// Each is `None` once the sharing out has begun.
    shards: [Mutex<Option<Groups>>; SHARDS],
    summed: usize,
    scanning: Mutex<usize>,
    has_ended: Condvar,
    gathered: OnceLock<Gathered>,
}

struct Gathered {
    shards: Vec<Tally>,
    /// Each group's position in the file, shard and index. Their records are read again, and in this order.
    order: Vec<(u64, u32, u32)>,
    next_share: AtomicUsize,
}

/// One partition's part in a pool.
pub struct Contributor {
    pool: Arc<Pool>,
    is_scanning: bool,
}

impl Pool {
    pub fn new(summed: usize) -> Self {
        Self {
            shards: std::array::from_fn(|_| Mutex::new(Some(Groups::new(summed, 0)))),
            summed,
            scanning: Mutex::new(0),
            has_ended: Condvar::new(),
            gathered: OnceLock::new(),
        }
    }

    fn gather(&self) -> Gathered {
        let groups = self.shards.iter().filter_map(|shard| locked(shard).take());
        let shards: Vec<Tally> = groups.map(|mut groups| groups.take()).collect();
        let mut order = Vec::with_capacity(shards.iter().map(|shard| shard.rows.len()).sum());
        for (number, shard) in (0..).zip(&shards) {
            order.extend(
                (0..)
                    .zip(&shard.rows)
                    .map(|(index, row)| (row.position, number, index)),
            );
        }
        order.sort_unstable_by_key(|group| group.0);
        Gathered {
            shards,
            order,
            next_share: AtomicUsize::new(0),
        }
    }
}

impl Contributor {
    pub fn join(pool: Arc<Pool>) -> Self {
        *locked(&pool.scanning) += 1;
        Self {
            pool,
            is_scanning: true,
        }
    }

    /// The keys must mean the same on every thread, and end with a hash. Gives back the groups that the pool has no room for.
    pub fn pour(&self, tally: Tally, keys: &Keys) -> Tally {
        let mut by_shard: [Vec<usize>; SHARDS] = Default::default();
        for row in 0..tally.rows.len() {
            by_shard[keys
                .of(row)
                .last()
                .map_or(0, |&hash| hash as usize % SHARDS)]
            .push(row);
        }
        // Threads that pour at once start at different shards.
        let first = tally.rows.first().map_or(0, |row| row.id() as usize);
        let mut spilled = Tally::empty(self.pool.summed);
        for shard in (first..first + SHARDS).map(|shard| shard % SHARDS) {
            let (part, keys) = (
                tally.select(&by_shard[shard]),
                keys.select(&by_shard[shard]),
            );
            match &mut *locked(&self.pool.shards[shard]) {
                Some(groups) => {
                    groups.add(&part, &keys);
                    if groups.len() > 2 * MAX_GROUPS / SHARDS {
                        spilled.append(groups.take());
                    }
                }
                None => spilled.append(part),
            }
        }
        let mut order = Vec::from_iter(0..spilled.rows.len());
        order.sort_unstable_by_key(|&row| spilled.rows[row].position);
        spilled.select(&order)
    }

    fn end_scan(&mut self) {
        if std::mem::take(&mut self.is_scanning) {
            *locked(&self.pool.scanning) -= 1;
            self.pool.has_ended.notify_all();
        }
    }

    /// The groups that fall to this partition, which must have poured all its own.
    pub fn into_shares(mut self) -> impl Iterator<Item = Tally> {
        self.end_scan();
        let pool = Arc::clone(&self.pool);
        let is_awaited = |scanning: &mut usize| *scanning > 0 && pool.gathered.get().is_none();
        drop(
            pool.has_ended
                .wait_timeout_while(locked(&pool.scanning), PATIENCE, is_awaited),
        );
        std::iter::from_fn(move || {
            let Gathered {
                shards,
                order,
                next_share,
            } = pool.gathered.get_or_init(|| pool.gather());
            let mut share = Tally::empty(pool.summed);
            for &(_, shard, index) in order
                .chunks(ROWS_PER_SHARE)
                .nth(next_share.fetch_add(1, Relaxed))?
            {
                share.extend_like(
                    [Part::Whole].into_iter(),
                    &shards[shard as usize],
                    index as usize,
                );
            }
            Some(share)
        })
    }
}

impl Drop for Contributor {
    fn drop(&mut self) {
        self.end_scan();
    }
}
