//! The jumps inside one function: the basic blocks and loops that they make, and a drawing of them.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::instruction::{Flow, Instruction, index_of};

/// More lines side by side could not be followed by eye. A jump without a lane keeps the marks at its two ends.
const MAX_LANES: usize = 6;

/// For each target, the instructions that jump to it. All are places in the function's list.
fn sources_by_target(instructions: &[Instruction]) -> BTreeMap<usize, Vec<usize>> {
    let mut sources = BTreeMap::<_, Vec<_>>::new();
    for (source, instruction) in instructions.iter().enumerate() {
        let target = instruction.flow.jump_target();
        if let Some(target) = target.and_then(|target| index_of(instructions, target)) {
            sources.entry(target).or_default().push(source);
        }
    }
    sources
}

/// For each instruction, whether a direct jump leads to it.
pub fn jump_targets(instructions: &[Instruction]) -> Vec<bool> {
    let mut is_target = vec![false; instructions.len()];
    for target in sources_by_target(instructions).into_keys() {
        is_target[target] = true;
    }
    is_target
}

/// For each instruction, whether a basic block starts with it. A call ends a block, as it does in a branch stack.
pub fn block_starts(instructions: &[Instruction]) -> Vec<bool> {
    let mut starts = jump_targets(instructions);
    for (index, start) in starts.iter_mut().enumerate() {
        *start |= index == 0 || instructions[index - 1].flow != Flow::Next;
    }
    starts
}

/// The jumps to one target that go one way, which share a line.
struct Line {
    rows: RangeInclusive<usize>,
    /// The rows that it touches, in order.
    stops: Vec<usize>,
    is_backward: bool,
}

impl Line {
    fn glyph(&self, row: usize) -> char {
        let [top, tee, bottom, bar] = if self.is_backward {
            ['┏', '┣', '┗', '┃']
        } else {
            ['╭', '├', '╰', '│']
        };
        match self.stops.binary_search(&row) {
            Ok(0) => top,
            Ok(_) if row == *self.rows.end() => bottom,
            Ok(_) => tee,
            Err(_) => bar,
        }
    }
}

fn lines(instructions: &[Instruction]) -> Vec<Line> {
    let mut lines = Vec::new();
    for (target, sources) in sources_by_target(instructions) {
        let before = sources.iter().copied().filter(|&source| source < target);
        let after = sources.iter().copied().filter(|&source| source > target);
        let forward: Vec<_> = before.chain([target]).collect();
        let backward: Vec<_> = [target].into_iter().chain(after).collect();
        for (stops, is_backward) in [(forward, false), (backward, true)] {
            if let [first, .., last] = stops[..] {
                lines.push(Line {
                    rows: first..=last,
                    stops,
                    is_backward,
                });
            }
        }
    }
    lines
}

/// For each instruction, a strip of the drawing. Backward jumps, which close loops, have heavy lines.
pub fn drawing(instructions: &[Instruction]) -> Vec<String> {
    let mut lines = lines(instructions);
    lines.sort_by_key(|line| line.rows.end() - line.rows.start());
    // From the inside out, and each by the first rows of its lines.
    let mut lanes: [BTreeMap<usize, Line>; MAX_LANES] = Default::default();
    for line in lines {
        let is_free = |lane: &&mut BTreeMap<usize, Line>| {
            let last = lane.range(..=line.rows.end()).next_back();
            last.is_none_or(|(_, other)| other.rows.end() < line.rows.start())
        };
        if let Some(lane) = lanes.iter_mut().find(is_free) {
            lane.insert(*line.rows.start(), line);
        }
    }
    let is_target = jump_targets(instructions);
    let strip = |(row, instruction): (usize, &Instruction)| {
        let (mut strip, mut filler) = (String::new(), ' ');
        for lane in lanes.iter().rev().filter(|lane| !lane.is_empty()) {
            let line = lane.range(..=row).next_back().map(|(_, line)| line);
            match line.filter(|line| line.rows.contains(&row)) {
                Some(line) => {
                    strip.push(line.glyph(row));
                    if line.stops.binary_search(&row).is_ok() {
                        filler = if line.is_backward { '━' } else { '─' };
                    }
                }
                None => strip.push(filler),
            }
        }
        strip.push(match instruction.flow.jump_target() {
            _ if is_target[row] => '>',
            Some(target) if target <= instruction.address => '↑',
            Some(_) => '↓',
            None => ' ',
        });
        strip
    };
    instructions.iter().enumerate().map(strip).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_lies_inside_the_jump_that_skips_it() {
        let flows = [
            Flow::Branch(4),
            Flow::Next,
            Flow::Next,
            Flow::Branch(1),
            Flow::Return,
        ];
        let instruction = |(address, flow)| Instruction::new(address, 1, flow);
        let instructions: Vec<_> = (0..).zip(flows).map(instruction).collect();
        assert_eq!(drawing(&instructions), ["╭─↓", "│┏>", "│┃ ", "│┗↑", "╰─>"]);
        assert_eq!(
            block_starts(&instructions),
            [true, true, false, false, true]
        );
    }
}
