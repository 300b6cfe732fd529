//! Work on several threads whose results come out in the order of the work.

use std::sync::{Mutex, mpsc::sync_channel};

use crate::{
    error::{Error, Result},
    tables::schema::table::Emit,
};

pub fn in_order<Work, State>(
    threads: usize,
    mut work: impl Iterator<Item = Work> + Send,
    new_state: impl Fn() -> State + Sync,
    process: impl Fn(&mut State, Work, Emit) -> Result<()> + Sync,
    emit: Emit,
) -> Result<()> {
    if threads <= 1 {
        let mut state = new_state();
        return work.try_for_each(|piece| process(&mut state, piece, emit));
    }
    let work = Mutex::new(work.fuse());
    std::thread::scope(|scope| {
        // Each piece gets its own channel, and the channels queue up in the order of the pieces.
        let (queue, channels) = sync_channel(threads);
        // A piece of frames makes many batches, and a thread that is ahead stops when so many wait.
        let lead = (32 / threads).max(4);
        for _ in 0..threads {
            let (queue, work, new_state, process) = (queue.clone(), &work, &new_state, &process);
            scope.spawn(move || -> Option<()> {
                let mut state = new_state();
                loop {
                    let (results, channel) = sync_channel(lead);
                    let piece = {
                        let mut work = work.lock().ok()?;
                        let piece = work.next()?;
                        queue.send(channel).ok()?;
                        piece
                    };
                    if let Err(error) = process(&mut state, piece, &mut |batch| {
                        results.send(Ok(batch)).map_err(|_| Error::limit_reached())
                    }) {
                        return results.send(Err(error)).ok();
                    }
                }
            });
        }
        drop(queue);
        channels
            .into_iter()
            .flatten()
            .try_for_each(|batch| emit(batch?))
    })
}
