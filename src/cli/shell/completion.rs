//! Tab completion, which offers only what fits the place.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::tokenizer::Token;
use rustyline::{
    Context, Helper,
    completion::{Completer, FilenameCompleter, Pair},
    hint::Hinter,
    validate::Validator,
};

use super::values::Values;
use crate::{
    cli::{
        run::{
            commands,
            commands::{COMMANDS, Takes},
            runner::Runner,
        },
        terminal::console,
    },
    sql::{
        dialect::expressions::refusals::function_names,
        text::script::{Offsets, is_space, tokenize},
    },
};

const STARTERS: &str = "select with from explain create drop copy describe values summarize pivot";
/// What can follow a complete expression or table.
const CONNECTIVES: &str = "from where group order by having limit offset join left right full inner cross asof on using as and or \
    in is like ilike glob between union except intersect all asc desc nulls first last over partition filter window then else end when to";
/// What can begin an expression.
const OPENERS: &str = "select distinct not null true false case when cast exists";

pub fn is_keyword(word: &str) -> bool {
    [STARTERS, CONNECTIVES, OPENERS, "view table macro"]
        .iter()
        .flat_map(|words| words.split_whitespace())
        .any(|keyword| keyword.eq_ignore_ascii_case(word))
}

fn words(list: &str) -> Vec<String> {
    list.split_whitespace().map(Into::into).collect()
}

pub struct Assistant {
    pub has_colour: bool,
    /// The earlier lines of the statement.
    pending: String,
    /// The columns of everything that can follow FROM.
    relations: BTreeMap<String, Vec<String>>,
    /// The parameters of each saved query.
    queries: BTreeMap<String, Vec<String>>,
    functions: Vec<String>,
    values: Values,
}

impl Assistant {
    pub fn new(runner: &mut Runner, pending: &str) -> Self {
        let (mut relations, mut queries) = (BTreeMap::new(), BTreeMap::new());
        let library = &runner.engine.scope.library;
        for query in library
            .names()
            .into_iter()
            .filter_map(|name| library.get(name).ok())
        {
            queries.insert(query.name.clone(), query.parameter_names());
            relations.insert(
                query.name,
                query.columns.into_iter().map(|column| column.0).collect(),
            );
        }
        for table in &runner.engine.scope.catalog.tables {
            relations.insert(
                table.name.clone(),
                table
                    .columns
                    .iter()
                    .map(|column| column.name.to_string())
                    .collect(),
            );
        }
        for name in runner.engine.scope.own_tables() {
            let table =
                runner.wait(async |engine| Ok(engine.scope.context.table_provider(&name).await?));
            relations.insert(
                name,
                table
                    .map(|table| {
                        table
                            .schema()
                            .fields()
                            .iter()
                            .map(|field| field.name().clone())
                            .collect()
                    })
                    .unwrap_or_default(),
            );
        }
        let context = &runner.engine.scope.context;
        let functions = function_names(context)
            .chain(runner.engine.scope.macros().names())
            .map(|name| name + "(")
            .collect();
        Self {
            has_colour: console::has_colour(&std::io::stdout()),
            pending: pending.into(),
            relations,
            queries,
            functions,
            values: Values::new(context.clone(), runner.runtime),
        }
    }

    /// Where the value at the cursor starts, and its candidates: inside quotes, or after `.run NAME key=`.
    fn for_value(&self, line: &str) -> Option<(usize, Vec<Pair>)> {
        let pair = |value: String, replacement| Pair {
            display: value,
            replacement,
        };
        if self.pending.is_empty() && line.trim_start().starts_with(['.', '\\']) {
            let (key, typed) = line.rsplit(' ').next()?.split_once('=')?;
            let quoted =
                |value: String| Some(pair(value.clone(), shlex::try_quote(&value).ok()?.into()));
            let start = typed.trim_start_matches(['\'', '"']);
            let values = self.values.after(&[key.to_lowercase()], start).into_iter();
            return Some((
                line.len() - typed.len(),
                values.filter_map(quoted).collect(),
            ));
        }
        let text = format!("{}{line}", self.pending);
        let quote = Offsets::new(&text).of(tokenize(&text).1?.location);
        let (earlier, typed) = (
            plain_words(&text[..quote]),
            text[quote..].strip_prefix('\'')?,
        );
        // The place of a table, of COPY's target or of a reader's argument takes a path.
        let mut previous = earlier
            .iter()
            .rev()
            .filter(|word| !["(", "["].contains(&&***word));
        if previous.next().is_some_and(|word| {
            ["from", "join", "to", "read_csv", "read_parquet"].contains(&&**word)
        }) {
            return None;
        }
        // A regular expression may start with an anchor.
        let typed = typed.strip_prefix('^').unwrap_or(typed);
        let values = self
            .values
            .after(&earlier, &typed.replace("''", "'"))
            .into_iter();
        let pairs = values.map(|value| pair(value.clone(), value.replace('\'', "''")));
        Some((line.len().checked_sub(typed.len())?, pairs.collect()))
    }

    /// `None` where a file name fits.
    fn for_command(&self, before: &str) -> Option<Vec<String>> {
        let typed: Vec<_> = before.split_whitespace().collect();
        let Some(name) = typed.first() else {
            return Some(COMMANDS.iter().map(|command| command.name.into()).collect());
        };
        Some(
            match (
                commands::find(name).map_or(Takes::Nothing, |command| command.takes),
                typed.get(1),
            ) {
                (Takes::File, _) => return None,
                (Takes::Relation, None) => self.relations.keys().cloned().collect(),
                (Takes::Query, None) => self.queries.keys().cloned().collect(),
                (Takes::Query, Some(query)) if *name == ".run" => self
                    .queries
                    .get(*query)
                    .into_iter()
                    .flatten()
                    .map(|name| format!("{name}="))
                    .collect(),
                (Takes::Format, None) => commands::format_names(),
                (Takes::Switch, None) => words("on off"),
                _ => Vec::new(),
            },
        )
    }

    /// The candidates for `word`, in groups. A later group is offered only if the earlier ones have no match.
    fn for_sql(&self, before: &str, word: &str, after: &str) -> Vec<Vec<String>> {
        let earlier = plain_words(before);
        let earlier = earlier
            .rsplit(|token| token == ";")
            .next()
            .unwrap_or_default();
        let clause = earlier.iter().rfind(|token| {
            ["select", "from", "where", "by", "on", "having"].contains(&token.as_str())
        });
        let previous = match earlier.last().map(String::as_str) {
            None => return vec![words(STARTERS)],
            Some(",") if clause.is_some_and(|clause| clause == "from") => "from",
            Some(previous) => previous,
        };
        let all = [earlier, &plain_words(after)].concat();
        let is_relation = |at: &usize| {
            self.relations.contains_key(&all[*at])
                && *at > 0
                && ["from", "join", ","].contains(&&*all[at - 1])
        };
        let named: Vec<usize> = (0..all.len()).filter(is_relation).collect();
        let ends_operand = previous
            .ends_with(|c: char| c.is_alphanumeric() || ")']_\"".contains(c))
            && !is_keyword(previous);
        let is_star = previous == "*"
            && earlier.len() > 1
            && ["select", ","].contains(&&*earlier[earlier.len() - 2]);
        match (previous, word.rsplit_once('.')) {
            ("from" | "join" | "describe" | "copy", _) => {
                vec![self.relations.keys().cloned().collect()]
            }
            ("group" | "order" | "partition", _) => vec![words("by")],
            ("create" | "drop", _) => vec![words("view table macro")],
            ("explain", _) => vec![words("select with analyze")],
            ("as" | "limit" | "view" | "table", _) => Vec::new(),
            (
                "null" | "true" | "false" | "end" | "asc" | "desc" | "left" | "right" | "full"
                | "inner" | "cross" | "nulls",
                _,
            ) => vec![words(CONNECTIVES)],
            _ if ends_operand || is_star => vec![words(CONNECTIVES)],
            (_, Some((qualifier, _))) => {
                let is_meant = |at: &&usize| {
                    all[**at..]
                        .iter()
                        .take(3)
                        .filter(|token| *token != "as")
                        .take(2)
                        .any(|token| token.rsplit('.').next() == Some(qualifier))
                };
                vec![
                    named
                        .iter()
                        .filter(is_meant)
                        .flat_map(|at| &self.relations[&all[*at]])
                        .map(|column| format!("{qualifier}.{column}"))
                        .collect(),
                ]
            }
            _ => {
                // Before FROM is typed, the likeliest table stands in.
                let tables = named
                    .iter()
                    .map(|at| &*all[*at])
                    .chain(named.is_empty().then_some("samples"));
                let columns = tables
                    .filter_map(|table| self.relations.get(table))
                    .flatten()
                    .cloned()
                    .collect();
                vec![columns, [words(OPENERS), self.functions.clone()].concat()]
            }
        }
    }
}

/// The tokens in lower case, with `a.b` as one.
fn plain_words(text: &str) -> Vec<String> {
    let mut joined = Vec::<String>::new();
    for token in tokenize(text)
        .0
        .into_iter()
        .filter(|token| !is_space(token))
    {
        match joined
            .last_mut()
            .filter(|last| last.ends_with('.') || token.token == Token::Period)
        {
            Some(last) => *last += &token.to_string().to_lowercase(),
            None => joined.push(token.to_string().to_lowercase()),
        }
    }
    joined
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        if let Some(values) = self.for_value(&line[..cursor]) {
            return Ok(values);
        }
        let start = line[..cursor]
            .trim_end_matches(|c: char| c.is_alphanumeric() || "_.\\".contains(c))
            .len();
        let (before, word) = (
            format!("{}{}", self.pending, &line[..start]),
            line[start..cursor].to_lowercase(),
        );
        let groups = if self.pending.is_empty() && line.trim_start().starts_with(['.', '\\']) {
            self.for_command(&before).map(|names| vec![names])
        } else if tokenize(&before).1.is_some() {
            None
        } else {
            Some(self.for_sql(&before, &word, &line[cursor..]))
        };
        let Some(groups) = groups else {
            return FilenameCompleter::new().complete_path(line, cursor);
        };
        let matching = |group: Vec<String>| {
            group
                .into_iter()
                .filter(|name| name.starts_with(&word) && !name.contains(char::is_control))
                .collect::<Vec<_>>()
        };
        let mut names = groups
            .into_iter()
            .map(matching)
            .find(|names| !names.is_empty())
            .unwrap_or_default();
        names.sort();
        names.dedup();
        Ok((
            start,
            names
                .into_iter()
                .map(|name| Pair {
                    display: name.clone(),
                    replacement: name,
                })
                .collect(),
        ))
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Validator for Assistant {}

impl Helper for Assistant {}
