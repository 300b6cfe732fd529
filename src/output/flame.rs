//! A flame graph as one SVG file, with its script for zoom and search inside.

use std::io::Write;

use super::{
    cells::{escape, readable_duration},
    stacks::{STATES, Tree},
};
use crate::{error::Result, subject::Subject};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const TOP: usize = 60;
const BOTTOM: usize = 8;
/// The width of a character of the font.
const CHARACTER: f64 = 7.25;
/// Beyond this many frames a browser crawls, so the narrowest are left out and the title says so.
const MAX_FRAMES: usize = 30_000;

struct FlameBox {
    node: usize,
    depth: usize,
    left: f64,
}

pub(super) fn xml(text: &str) -> String {
    escape(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// Each node's weights with those of all above it.
fn totals(tree: &Tree) -> Vec<[f64; 2]> {
    let mut totals: Vec<_> = tree
        .nodes
        .iter()
        .map(|node| node.own.map(|weight| weight as f64))
        .collect();
    for (index, node) in tree.nodes.iter().enumerate().skip(1).rev() {
        totals[node.parent] = [0, 1].map(|side| totals[node.parent][side] + totals[index][side]);
    }
    totals
}

/// Places the nodes heavier than `least`, with siblings in the order of their names.
fn place(tree: &Tree, totals: &[[f64; 2]], least: f64) -> Vec<FlameBox> {
    let mut children = vec![Vec::new(); tree.nodes.len()];
    (1..tree.nodes.len()).for_each(|node| children[tree.nodes[node].parent].push(node));
    let (mut frames, mut waiting) = (
        Vec::new(),
        vec![FlameBox {
            node: 0,
            depth: 0,
            left: 0.0,
        }],
    );
    while let Some(frame) = waiting.pop() {
        let mut left = frame.left;
        children[frame.node].sort_by_key(|&child| &tree.names[tree.nodes[child].name]);
        for &node in &children[frame.node] {
            waiting.extend((totals[node][0] > least).then_some(FlameBox {
                node,
                depth: frame.depth + 1,
                left,
            }));
            left += totals[node][0];
        }
        frames.push(frame);
    }
    frames
}

/// For each node, the hue of the state that it lies in. Without states all are warm, and outside them there is none.
fn hues(tree: &Tree) -> Vec<Option<u32>> {
    let mut hues = vec![(!tree.has_states).then_some(STATES[0].1)];
    for node in tree.nodes.iter().skip(1) {
        let state = STATES.iter().find(|(name, _)| {
            tree.has_states && node.parent == 0 && **name == *tree.names[node.name]
        });
        hues.push(state.map(|(_, hue)| *hue).or(hues[node.parent]));
    }
    hues
}

/// A shade of the hue that a name always gets, or for a comparison red for growth and blue for shrinkage.
fn colour(name: &str, hue: Option<u32>, change: Option<f64>) -> String {
    let hash = crc32fast::hash(name.as_bytes());
    match (change, hue.filter(|_| !name.starts_with('['))) {
        (Some(change), _) => format!(
            "hsl({} 85% {:.0}%)",
            if change > 0.0 { 5 } else { 215 },
            92.0 - 34.0 * change.abs().min(1.0)
        ),
        (None, None) => "hsl(30 10% 78%)".into(),
        (None, Some(hue)) => format!("hsl({} 88% {}%)", hue + hash % 44, 60 + (hash >> 8) % 12),
    }
}

fn title(tree: &Tree) -> String {
    let Subject { event, recording } = &tree.subject;
    let event = if tree.has_states {
        Some("Wall-clock time")
    } else {
        event.as_deref()
    };
    let mut title = event.unwrap_or("Flame graph").to_owned();
    title.extend(recording.iter().flat_map(|recording| [" in ", recording]));
    match tree.is_comparison {
        true => title + ", after the change: red grew, blue shrank",
        false => title + ", by " + &tree.weight_name,
    }
}

pub fn render(tree: &Tree, out: &mut dyn Write) -> Result<()> {
    tree.require_stacks()?;
    let totals = totals(tree);
    let mut weights: Vec<f64> = totals.iter().map(|total| total[0]).collect();
    weights.sort_by(|a, b| b.total_cmp(a));
    let least = weights.get(MAX_FRAMES).copied().unwrap_or(0.0);
    let (frames, whole) = (place(tree, &totals, least), totals[0][0].max(1.0));
    let height =
        TOP + BOTTOM + ROW * (1 + frames.iter().map(|frame| frame.depth).max().unwrap_or(0));
    let amount = |weight: f64| {
        if tree.is_duration {
            readable_duration(weight).trim_end().into()
        } else {
            format!("{weight}")
        }
    };

    let mut title = xml(&title(tree));
    if least > 0.0 {
        title += &format!(" (frames under {:.4}% are left out)", 100.0 * least / whole);
    }
    // The size is fixed, so that a deep graph scrolls. The script then fits the width to the window.
    writeln!(
        out,
        r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" font-family="monospace" font-size="12">
<title>{title}</title>
<style>#frames g, .button {{ cursor: pointer }} #frames g:hover rect {{ stroke: #000 }} .match rect {{ fill: #d45ce0 }} .outer {{ opacity: .5 }} .hidden {{ display: none }}</style>
<rect width="100%" height="100%" fill="#fcfcf8"/>
<g id="frames" data-margin="{MARGIN}" data-character="{CHARACTER}">"##
    )?;
    let hues = hues(tree);
    for FlameBox { node, depth, left } in frames {
        let ([weight, before], scale) = (totals[node], (WIDTH - 2.0 * MARGIN) / whole);
        let name = if node == 0 {
            "all"
        } else {
            &tree.names[tree.nodes[node].name]
        };
        let (x, y, width) = (
            MARGIN + left * scale,
            height - BOTTOM - ROW * (depth + 1),
            weight * scale,
        );
        let fill = colour(
            name,
            hues[node],
            tree.is_comparison
                .then(|| (weight - before) / weight.max(before).max(1.0)),
        );
        let earlier = if tree.is_comparison {
            format!("; before {}", amount(before))
        } else {
            String::new()
        };
        let (shown, room) = (escape(name), ((width - 4.0) / CHARACTER) as usize);
        let label: String = match room {
            _ if shown.chars().count() <= room => shown.to_string(),
            0..3 => String::new(),
            _ => shown.chars().take(room - 1).chain(['…']).collect(),
        };
        writeln!(
            out,
            r#"<g data-left="{left}" data-weight="{weight}" data-depth="{depth}"><title>{} ({}, {:.2}%{earlier})</title><rect x="{x:.2}" y="{y}" width="{width:.2}" height="{}" rx="2" fill="{fill}"/><text x="{:.2}" y="{}">{}</text></g>"#,
            xml(name),
            amount(weight),
            100.0 * weight / whole,
            ROW - 1,
            x + 3.0,
            y + 12,
            xml(&label),
        )?;
    }
    Ok(writeln!(
        out,
        r##"</g>
<g id="head">
<rect width="100%" height="{}" fill="#fcfcf8"/>
<text x="50%" y="22" text-anchor="middle" font-size="16">{title}</text>
<text id="reset" class="button hidden" x="100%" dx="-80" y="46" text-anchor="end">Reset zoom</text>
<text id="search" class="button" x="100%" dx="-{MARGIN}" y="46" text-anchor="end">Search</text>
<text id="matched" x="100%" dx="-180" y="46" text-anchor="end"/>
<text id="details" x="{MARGIN}" y="46"/>
</g>
<script><![CDATA[
{}]]></script>
</svg>"##,
        TOP - 6,
        include_str!("flame.js")
    )?)
}
