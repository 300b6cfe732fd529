//! A thread's state as of a row. Most rows are of the few threads that came just before.

use foldhash::HashMap;

use crate::{
    open::moment::Moment,
    recording::{Recording, row::Row},
    state::tasks::TaskState,
};

const RECENT_TASKS: usize = 16;

pub struct TaskCache<'a> {
    recording: &'a Recording,
    /// In front of `tasks`, by the low bits of the tid.
    recent_tasks: [((i32, i32), TaskState); RECENT_TASKS],
    tasks: HashMap<(i32, i32), TaskState>,
}

impl<'a> TaskCache<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self {
            recording,
            recent_tasks: Default::default(),
            tasks: HashMap::default(),
        }
    }

    /// The row's thread as of the row's time.
    #[inline(always)]
    pub fn task(&mut self, row: &Row) -> Option<&TaskState> {
        Some(self.task_at(self.recording.task(row)?, row))
    }

    /// Any task as of the row's time. A pid of -1 finds it by its tid alone.
    #[inline(always)]
    pub fn task_at(&mut self, task: (i32, i32), row: &Row) -> &TaskState {
        let at = self.recording.moment(row);
        let slot = task.1 as usize % RECENT_TASKS;
        if self.recent_tasks[slot].0 != task || !self.recent_tasks[slot].1.valid.contains(&at) {
            self.recent_tasks[slot] = (task, self.look_up_task(task, at));
        }
        &self.recent_tasks[slot].1
    }

    #[inline(never)]
    fn look_up_task(&mut self, task: (i32, i32), at: Moment) -> TaskState {
        let state = self.tasks.entry(task).or_default();
        if !state.valid.contains(&at) {
            *state = self.recording.tasks.state(task, at);
        }
        state.clone()
    }
}
