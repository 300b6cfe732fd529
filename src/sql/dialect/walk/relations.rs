//! Resolving the names after FROM: common table expressions, tables, saved queries and files.

use std::sync::Arc;

use datafusion::{
    arrow::array::RecordBatch,
    common::TableReference,
    sql::{
        parser::Statement,
        sqlparser::ast::{
            self, Ident, ObjectName, Query, SelectItem, SetExpr, Spanned, TableFactor, VisitMut,
            With,
        },
    },
};
use foldhash::HashMap;

use super::readers;
use crate::{
    names::suggestion,
    sql::{
        dialect::{
            expressions::syntax::{alias, normalized},
            names::{
                arguments, columns::Relations, macros::Macros, scope::Scope, sources::Sources,
                using,
            },
            parse::{
                nodes::{derived, quoted},
                tokens,
            },
        },
        files::open::FileTable,
        saved::{
            library::SavedQuery,
            parameters::Bindings,
            values::{self, Arguments},
        },
        text::diagnose::Fault,
    },
};

/// Saved queries that select from saved queries; more than this is a circle.
const MAX_NESTING: usize = 16;
const MAX_INLINED: usize = 256;

/// A select whose rows are notes, with the saved query that has it and its arguments.
pub type NoteQuery = (String, SavedQuery, Arguments);

/// A common table expression in view.
struct Visible {
    written: String,
    planned: String,
    is_read: bool,
    /// A WITH clause of it alone. `None` while it is being defined.
    definition: Option<With>,
}

pub(super) struct OpenSelect {
    /// Its columns before any pass has changed them.
    pub written: Vec<SelectItem>,
    pub only_table: Option<Ident>,
}

/// The rows of the selects that a statement's columns depend on, by their SQL.
pub type Answers = HashMap<String, RecordBatch>;

pub struct Rewriter<'a> {
    pub(super) scope: &'a Scope,
    arguments: Arguments,
    /// The saved queries being expanded, outermost first, and how many expressions were visible outside each.
    expanding: Vec<(SavedQuery, usize)>,
    inlined: usize,
    visible: Vec<Visible>,
    /// The columns of the same.
    pub(super) relations: Relations<'a>,
    /// For each open query, its WITH clause and how many expressions were visible before it.
    open_queries: Vec<(Option<With>, usize)>,
    pub(super) open_selects: Vec<OpenSelect>,
    pub(super) macros: Arc<Macros>,
    answers: &'a Answers,
    /// A select whose rows the walk needs in order to go on.
    pub question: Option<Box<Query>>,
    /// The files that are named and not yet open.
    pub files: Vec<FileTable>,
    pub notes: Vec<String>,
    pub note_queries: Vec<NoteQuery>,
    pub sources: Sources,
}

impl<'a> Rewriter<'a> {
    pub fn new(
        scope: &'a Scope,
        arguments: Arguments,
        within: &SavedQuery,
        answers: &'a Answers,
    ) -> Self {
        let (expanding, visible, open_queries, files, notes, note_queries, sources) =
            Default::default();
        let relations = Relations {
            scope,
            defined: Vec::new(),
        };
        let mut rewriter = Self {
            scope,
            arguments,
            expanding,
            inlined: 0,
            visible,
            relations,
            open_queries,
            open_selects: Vec::new(),
            macros: scope.macros().clone(),
            answers,
            question: None,
            files,
            notes,
            note_queries,
            sources,
        };
        rewriter.begin(within.clone());
        rewriter
    }

    fn begin(&mut self, query: SavedQuery) {
        match &query.needs {
            Some(table) if self.scope.catalog.table(table).is_some() => {
                self.sources.tables.push(table.clone())
            }
            Some(what) => self.sources.may_lack(what, &query),
            None => {}
        }
        // A note's select would not see what a WITH has put in the place of a table.
        let is_plain = self
            .visible
            .iter()
            .all(|visible| self.scope.catalog.table(&visible.written).is_none());
        self.note_queries.extend(
            query
                .note_query
                .clone()
                .filter(|_| is_plain)
                .map(|sql| (sql, query.clone(), self.arguments.clone())),
        );
        self.expanding.push((query, self.visible.len()));
    }

    /// Ends the innermost saved query, whose comment has the last word on its columns.
    pub fn end(&mut self) {
        self.sources
            .units
            .extend(self.expanding.pop().unwrap_or_default().0.units);
    }

    pub fn rewrite(&mut self, node: &mut impl VisitMut) -> Result<(), Fault> {
        node.visit(self).break_value().map_or(Ok(()), Err)
    }

    pub(super) fn is_in_users_text(&self) -> bool {
        self.expanding
            .last()
            .is_some_and(|(query, _)| query.name.is_empty())
    }

    /// Rewrites the query's WITH clause, and keeps it aside so that the walk does not visit it again.
    pub(super) fn open_query(&mut self, query: &mut Query) -> Result<(), Fault> {
        let (mut with, visible) = (query.with.take(), self.visible.len());
        if let Some(with) = &mut with {
            self.enter(with)?;
        }
        self.open_queries.push((with, visible));
        Ok(())
    }

    pub(super) fn close_query(&mut self, query: &mut Query) {
        let (with, visible) = self.open_queries.pop().unwrap_or_default();
        if self
            .visible
            .drain(visible..)
            .any(|table| table.written == "samples" && !table.is_read)
        {
            let advice = "narrow the table that the query reads (--show tells which)";
            self.notes
                .push(format!("WITH samples narrows nothing here; {advice}"));
        }
        self.relations.defined.truncate(visible);
        query.with = with;
    }

    pub(super) fn resolve(&mut self, factor: &mut TableFactor) -> Result<(), Fault> {
        if let TableFactor::NestedJoin {
            table_with_joins,
            alias: own_alias @ Some(_),
        } = factor
            && using::merges(table_with_joins, true)
        {
            // Under one name, a merged column is a column like any other.
            let mut subquery = select("select * from joins", &Bindings::default())?;
            if let SetExpr::Select(all) = &mut *subquery.body {
                all.from = vec![(**table_with_joins).clone()];
                using::resolve(all, None, &self.relations)?;
            }
            *factor = TableFactor::Derived {
                lateral: false,
                subquery,
                alias: own_alias.take(),
                sample: None,
            };
        }
        let TableFactor::Table {
            name,
            alias: own_alias,
            args,
            ..
        } = factor
        else {
            return Ok(());
        };
        let parts: Vec<Ident> = name
            .0
            .iter()
            .filter_map(|part| part.as_ident().cloned())
            .collect();
        let (Some(last), span) = (parts.last().cloned(), name.span()) else {
            return Ok(());
        };
        let full_name = parts.iter().map(normalized).collect::<Vec<_>>().join(".");
        let reference = if parts.len() == 1 {
            TableReference::bare(&*full_name)
        } else {
            TableReference::parse_str(&name.to_string())
        };

        let subquery = if let Some(place) = self
            .visible
            .iter()
            .rposition(|visible| visible.written == full_name)
        {
            let planned = self.visible[place].planned.clone();
            self.visible[place].is_read = true;
            let is_outside = self
                .expanding
                .last()
                .is_some_and(|(_, outside)| place < *outside);
            let can_narrow = is_outside
                && self.relations.defined[place]
                    .1
                    .iter()
                    .any(|column| column == "sample_id");
            let Some(narrowed) = can_narrow
                .then(|| self.narrowed(&full_name, &planned))
                .flatten()
            else {
                *name = ObjectName::from(vec![Ident::with_quote('"', planned)]);
                own_alias.get_or_insert(alias(last));
                return Ok(());
            };
            narrowed?
        } else if self.scope.has_relation(&reference, args.is_some()) {
            let columns = self
                .scope
                .catalog
                .table(&full_name)
                .into_iter()
                .flat_map(|table| &table.columns);
            let units = columns.filter_map(|column| Some((column.name.to_string(), column.unit?)));
            self.sources.units.extend(units);
            // A saved query that says what it needs may do without the other tables that it reads.
            if self
                .expanding
                .iter()
                .all(|(query, _)| query.needs.is_none())
            {
                self.sources.tables.push(full_name.clone());
            }
            self.sources.relations.push(reference);
            let Some(narrowed) = self.narrowed(&full_name, &full_name) else {
                return Ok(());
            };
            narrowed?
        } else if let Some(query) = self.scope.library.find(&full_name) {
            let (query, given) = (query?, args.as_ref().map_or(&[][..], |args| &args.args));
            let expanded = arguments::evaluate(given, &query, self.scope)
                .and_then(|given| self.expand(query, given));
            expanded.map_err(|fault| fault.or_at(span))?
        } else if let Some(empty) = self.unrecorded(&full_name) {
            empty?
        } else if parts.len() == 1 && last.quote_style.is_some() && last.value.contains(['.', '/'])
        {
            self.files.push(FileTable {
                path: last.value.into(),
                format: None,
            });
            return Ok(());
        } else if let Some(files) = args
            .as_ref()
            .and_then(|given| readers::files_of(&full_name, &given.args))
        {
            self.union_of(files.map_err(|fault| fault.or_at(span))?)?
        } else {
            return Err(Fault::at(span, self.explain_absence(&parts, &full_name)));
        };
        *factor = derived(subquery, own_alias.take().or(Some(alias(last))));
        Ok(())
    }

    fn union_of(&mut self, files: Vec<FileTable>) -> Result<Box<Query>, Fault> {
        let selects = files
            .iter()
            .map(|file| format!("select * from {}", quoted(&file.name())));
        let sql = selects.collect::<Vec<_>>().join(" union all by name ");
        let is_open = |file: &FileTable| {
            self.scope
                .has_relation(&TableReference::bare(file.name()), false)
        };
        self.files
            .extend(files.into_iter().filter(|file| !is_open(file)));
        select(&sql, &Bindings::default())
    }

    /// The rows of a select that has no WITH clause of its own. If they are not yet known, this ends the walk.
    pub(super) fn ask(&mut self, mut query: Box<Query>) -> Result<RecordBatch, Fault> {
        self.rewrite(&mut query)?;
        for visible in self.visible.iter().rev() {
            let mut outer = select("select 1", &Bindings::default())?;
            (outer.with, *outer.body) = (visible.definition.clone(), SetExpr::Query(query));
            query = outer;
        }
        let known = self.answers.get(&query.to_string()).cloned();
        self.question = known.is_none().then_some(query);
        known.ok_or_else(|| Fault::new("the columns of PIVOT or SUMMARIZE are not known here"))
    }

    pub(super) fn count_inlined(&mut self, name: &str) -> Result<(), Fault> {
        self.inlined += 1;
        if self.expanding.len() >= MAX_NESTING || self.inlined > MAX_INLINED {
            return Err(Fault::new(format!(
                "{name} selects from itself, or from too many others"
            )));
        }
        Ok(())
    }

    /// A saved query's table about samples, without those that a WITH around the query has taken from `samples`.
    fn narrowed(&mut self, name: &str, source: &str) -> Option<Result<Box<Query>, Fault>> {
        let table = self
            .scope
            .catalog
            .table(name)
            .filter(|table| table.tracepoint.is_none() && name != "samples")?;
        table.schema.index_of("sample_id").ok()?;
        let (query, outside) = self.expanding.last()?;
        let place = self.visible[..*outside]
            .iter()
            .rposition(|visible| visible.written == "samples")?;
        if !self.relations.defined[place]
            .1
            .iter()
            .any(|column| column == "sample_id")
        {
            let advice = format!("keep sample_id in your samples, or narrow {name} itself");
            return Some(Err(Fault::new(format!(
                "{} reads {name}; {advice}",
                query.name
            ))));
        }
        self.visible[place].is_read = true;
        let is_kept = format!(
            "sample_id in (select sample_id from \"{}\")",
            self.visible[place].planned
        );
        // Only this table also has rows that are not about a sample.
        let or_other = if name == "trace_records" {
            "or sample_id is null"
        } else {
            ""
        };
        Some(select(
            &format!("select * from \"{source}\" where {is_kept} {or_other}"),
            &Bindings::default(),
        ))
    }

    fn explain_absence(&self, parts: &[Ident], name: &str) -> String {
        let tables = self.scope.relation_names();
        let in_system = tables
            .iter()
            .find(|table| table.split_once('.').is_some_and(|(_, bare)| bare == name));
        let hint = in_system.map_or_else(
            || suggestion(name, &tables),
            |table| format!("; did you mean {table}?"),
        );
        match parts {
            [system, event] if !["csv", "parquet", "tsv"].contains(&&*normalized(event)) => {
                let event = format!("{}:{}", system.value, event.value);
                let doubt = if self.scope.catalog.is_damaged() {
                    ", or a killed perf or a cut file has lost its format"
                } else {
                    ""
                };
                format!(
                    "the tracepoint {event} was not recorded{doubt}; record it with perf record -e {event}{hint}"
                )
            }
            [_, _] => format!("there is no table {name}; put a file's path in single quotes"),
            _ => format!("there is no table or saved query {name}{hint}"),
        }
    }

    fn expand(&mut self, query: SavedQuery, given: arguments::Given) -> Result<Box<Query>, Fault> {
        self.count_inlined(&format!("the saved query {}", query.name))?;
        query.check(given.keys())?;
        let mut arguments = self.arguments.clone();
        arguments.retain(|name, _| !given.contains_key(name));
        arguments.extend(
            given
                .into_iter()
                .filter_map(|(name, value)| Some((name, values::Value::Spelled(value?)))),
        );
        let bindings = Bindings::new(
            &query.parameters,
            &query.filters,
            &arguments,
            &self.scope.catalog,
        )?;
        self.notes.extend(bindings.notes.iter().cloned());
        let mut subquery = select(&query.statement()?.text, &bindings)
            .map_err(|fault| fault.inside(&query.file))?;
        let outer = std::mem::replace(&mut self.arguments, arguments);
        self.begin(query);
        self.rewrite(&mut subquery)?;
        self.end();
        self.arguments = outer;
        Ok(subquery)
    }

    /// An empty stand-in for a tracepoint that the saved query being expanded can do without.
    fn unrecorded(&mut self, table: &str) -> Option<Result<Box<Query>, Fault>> {
        let (query, _) = self.expanding.last()?;
        let (_, fields) = query.tracepoints.iter().find(|(name, _)| name == table)?;
        self.sources.lack(table, query);
        let common = [
            "sample_id bigint",
            "time bigint",
            "cpu bigint",
            "common_pid bigint",
            "common_tid bigint",
            "common_comm text",
            "recording text",
        ];
        let columns = common
            .into_iter()
            .chain(fields.iter().map(String::as_str))
            .filter_map(|field| field.split_once(' '));
        let columns: Vec<_> = columns
            .map(|(name, kind)| format!("cast(null as {kind}) as {name}"))
            .collect();
        Some(select(
            &format!("select {} where false", columns.join(", ")),
            &Bindings::default(),
        ))
    }

    /// Visits each expression with those before it in view. DataFusion refuses a name that an outer one has.
    fn enter(&mut self, with: &mut With) -> Result<(), Fault> {
        for table in &mut with.cte_tables {
            let written = normalized(&table.alias.name);
            let planned = match self
                .visible
                .iter()
                .any(|visible| visible.planned == written)
            {
                true => format!("{written} {}", self.visible.len()),
                false => written.clone(),
            };
            table.alias.name = Ident::with_quote('"', &planned);
            let visible = || Visible {
                written: written.clone(),
                planned: planned.clone(),
                is_read: false,
                definition: None,
            };
            if with.recursive
                && matches!(
                    *table.query.body,
                    SetExpr::SetOperation { .. } | SetExpr::Query(_)
                )
            {
                self.visible.push(Visible {
                    is_read: true,
                    ..visible()
                });
                self.relations.define(&table.alias, &table.query);
            }
            self.rewrite(&mut table.query)?;
            let definition = With {
                with_token: with.with_token.clone(),
                recursive: with.recursive,
                cte_tables: vec![table.clone()],
            };
            self.visible.push(Visible {
                definition: Some(definition),
                ..visible()
            });
            self.relations.define(&table.alias, &table.query);
        }
        Ok(())
    }
}

fn select(text: &str, bindings: &Bindings) -> Result<Box<Query>, Fault> {
    if let Statement::Statement(statement) = tokens::parse(text, bindings, false)?
        && let ast::Statement::Query(query) = *statement
    {
        return Ok(query);
    }
    Err(Fault::new("a saved query must be a select"))
}
