//! Follows values through a function, along every path, until they no longer change.

use std::collections::BTreeSet;

use super::{
    interpreter::Interpreter,
    program::Target,
    state::State,
    steps::Step,
    values::{Base, Value},
};
use crate::symbols::code::{
    instruction::{Flow, Instruction, index_of},
    jumps::jump_targets,
};

/// How often each instruction may be run, on average. Real functions settle after a few rounds.
const MAX_ROUNDS: usize = 64;

/// Runs of instructions that are entered only at their start.
struct Walk<'a, 'b> {
    interpreter: &'a mut Interpreter<'b>,
    instructions: &'a [Instruction],
    steps: &'a [Step],
    is_target: Vec<bool>,
    /// By instruction, for those that start a run.
    states: Vec<Option<Box<State>>>,
    waiting: BTreeSet<usize>,
    /// The starts that no direct jump leads to: the cases of a `switch`, and code that catches exceptions.
    orphans: Vec<usize>,
    /// What holds at all indirect jumps, which are taken to lead to the orphans.
    at_indirect_jumps: Option<State>,
    has_frame: bool,
}

#[derive(Default)]
pub struct Operand {
    /// Its readings, best first.
    pub targets: Vec<Target>,
    /// Whether the instruction has none of its own, and this is that of the arithmetic before it.
    pub is_of_previous: bool,
}

/// For each instruction, its memory operand. `None` if the values do not settle.
pub fn operands(interpreter: &mut Interpreter) -> Option<Vec<Operand>> {
    let (instructions, steps) = (interpreter.instructions, interpreter.steps);
    let stack_pointer = interpreter.convention.stack_pointer;

    let mut walk = Walk {
        interpreter,
        instructions,
        steps,
        is_target: jump_targets(instructions),
        states: vec![None; instructions.len()],
        waiting: BTreeSet::new(),
        orphans: Vec::new(),
        at_indirect_jumps: None,
        has_frame: steps.iter().any(|step| step.sets(stack_pointer)),
    };
    walk.find_orphans();
    walk.settle()?;
    Some(walk.collect())
}

impl Walk<'_, '_> {
    fn continues(&mut self, index: usize) -> bool {
        match self.instructions[index].flow {
            Flow::Call(_) => !self.interpreter.callee(index).never_returns,
            flow => flow.continues(),
        }
    }

    fn find_orphans(&mut self) {
        let mut is_reached = true;
        for index in 0..self.instructions.len() {
            is_reached |= self.is_target[index];
            if is_reached || !self.steps[index].is_padding {
                self.orphans.extend((!is_reached).then_some(index));
                is_reached = self.continues(index);
            }
        }
    }

    fn settle(&mut self) -> Option<()> {
        let mut budget = MAX_ROUNDS * self.instructions.len();
        // The last resort is for loops that only the cold part of the function leads to.
        let targets = (0..self.instructions.len()).filter(|&index| self.is_target[index]);
        let entries: Vec<_> = [0]
            .into_iter()
            .chain(self.orphans.clone())
            .chain(targets)
            .collect();
        for entry in entries {
            if self.states.get(entry)?.is_none() {
                let mut state = State::unknown();
                self.interpreter.find_frame(&mut state, entry);
                self.reach(entry, &state, false);
            }
            let mut has_new_cases = false;
            while let Some(start) = self.waiting.pop_first() {
                budget = budget.checked_sub(self.run(start, &mut has_new_cases))?;
                // A threaded interpreter has hundreds of indirect jumps, so they pass on their state together.
                if self.waiting.is_empty() && std::mem::take(&mut has_new_cases) {
                    let state = self.at_indirect_jumps.clone()?;
                    for orphan in self.orphans.clone() {
                        self.reach(orphan, &state, true);
                    }
                }
            }
        }
        Some(())
    }

    /// Adds `state` to what may hold before an instruction.
    fn reach(&mut self, index: usize, state: &State, is_repeat: bool) {
        let has_changed = match &mut self.states[index] {
            Some(known) => known.join(state, |a, b| self.interpreter.joined(a, b, is_repeat)),
            unknown => {
                *unknown = Some(state.clone().into());
                true
            }
        };
        self.waiting.extend(has_changed.then_some(index));
    }

    fn entered(&self, start: usize) -> State {
        let mut state = self.states[start]
            .as_deref()
            .cloned()
            .unwrap_or_else(State::unknown);
        if state[self.interpreter.convention.stack_pointer]
            .slot()
            .is_none()
        {
            self.interpreter.find_frame(&mut state, start);
        }
        state
    }

    /// Whether an indirect jump leaves the function: it goes through a fixed slot, or after the frame is gone.
    fn is_tail_call(&self, index: usize, state: &State) -> bool {
        let stack: Value = state[self.interpreter.convention.stack_pointer];
        let is_frameless = stack.base == Base::Frame(0) && stack.offset >= -8;
        self.instructions[index].reference.is_some() || (self.has_frame && is_frameless)
    }

    /// Passes on the state from one run to those after it, and returns its length.
    fn run(&mut self, start: usize, has_new_cases: &mut bool) -> usize {
        let (mut state, mut index) = (self.entered(start), start);
        loop {
            self.interpreter.learn(&mut state, index);
            self.interpreter.execute(&mut state, index);
            let flow = self.instructions[index].flow;
            let target = flow
                .jump_target()
                .and_then(|target| index_of(self.instructions, target));
            if let Some(target) = target {
                self.reach(target, &state, target <= index);
            } else if flow == Flow::Jump(None) && !self.is_tail_call(index, &state) {
                *has_new_cases |= match &mut self.at_indirect_jumps {
                    Some(known) => known.join(&state, |a, b| self.interpreter.joined(a, b, true)),
                    unknown => unknown.replace(state.clone()).is_none(),
                };
            }
            let continues = self.continues(index) && index + 1 < self.instructions.len();
            index += 1;
            if continues && self.is_target[index] {
                self.reach(index, &state, false);
            }
            if !continues || self.is_target[index] {
                return index - start;
            }
        }
    }

    fn collect(self) -> Vec<Operand> {
        let (mut operands, mut state) = (Vec::<Operand>::new(), State::unknown());
        for (index, instruction) in self.instructions.iter().enumerate() {
            if self.states[index].is_some() {
                state = self.entered(index);
            }
            self.interpreter.learn(&mut state, index);
            let follows_arithmetic = self.states[index].is_none()
                && self.steps[index - 1].fuses_with_branch
                && self.steps[index - 1].access.is_some();
            operands.push(match (self.steps[index].access, instruction.flow) {
                (Some((address, size)), _) => Operand {
                    targets: self.interpreter.targets(&state, index, address, size),
                    is_of_previous: false,
                },
                // A sample of a comparison that ran as one with its jump has the jump's address, however precise it is.
                (None, flow @ (Flow::Branch(_) | Flow::Next)) if follows_arithmetic => Operand {
                    targets: operands[index - 1].targets.clone(),
                    is_of_previous: flow == Flow::Next,
                },
                _ => Operand::default(),
            });
            self.interpreter.execute(&mut state, index);
        }
        operands
    }
}
