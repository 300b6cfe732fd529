//! What the comment above a statement says about its section of a page.

use super::task::Task;
use crate::{
    output::page::Heading, sql::saved::library::SavedQuery,
    tables::catalog::open_tables::OpenTables,
};

const ONLY_WITH: &str = "only with:";

pub struct Outline {
    pub heading: Heading,
    /// What the statement need not run without.
    needs: Vec<String>,
}

impl Outline {
    pub fn of(task: &Task) -> Self {
        let text = match task {
            Task::Saved(query, _) => {
                let (title, purpose) = (Some(query.name.clone()), format!("{}.", query.summary()));
                let purpose = if purpose == "." {
                    String::new()
                } else {
                    purpose
                };
                let heading = Heading {
                    title,
                    purpose,
                    sql: query.text.clone(),
                    ..Heading::default()
                };
                return Self {
                    heading,
                    needs: Vec::new(),
                };
            }
            Task::Statement(statement) => &statement.text,
        };
        // A comment with an empty line after it is about the whole script.
        let lines = Vec::from_iter(text.lines());
        let is_above = |line: &&&str| line.trim().is_empty() || line.trim().starts_with("--");
        let above = &lines[..lines.iter().take_while(is_above).count()];
        let start = above
            .iter()
            .rposition(|line| line.trim().is_empty())
            .map_or(0, |empty| empty + 1);
        let comment = above[start..]
            .iter()
            .map(|line| line.trim().trim_start_matches('-').trim());
        let (conditions, prose): (Vec<_>, Vec<_>) =
            comment.partition(|line| line.to_lowercase().starts_with(ONLY_WITH));
        let rest = String::from_iter(prose.iter().skip(1).map(|line| format!("-- {line}\n")));
        Self {
            needs: conditions
                .iter()
                .filter_map(|line| Some(line.split_once(':')?.1.trim().to_lowercase()))
                .collect(),
            heading: Heading {
                title: prose
                    .first()
                    .filter(|title| !title.is_empty())
                    .map(|title| title.trim_end_matches('.').into()),
                purpose: SavedQuery::parse("", "", &rest)
                    .unwrap_or_default()
                    .purpose
                    .replace('\n', " "),
                sql: lines[start..].join("\n") + ";",
                notes: Vec::new(),
                is_optional: !conditions.is_empty(),
            },
        }
    }

    pub fn cannot_be_filled(&self, catalog: &OpenTables) -> bool {
        self.needs.iter().any(|name| match catalog.table(name) {
            Some(table) => catalog.known_rows(table) == Some(0),
            None if name == "two recordings" => catalog.members.len() < 2,
            // A tracepoint that was not recorded has no table.
            None => name.contains('.'),
        })
    }
}
