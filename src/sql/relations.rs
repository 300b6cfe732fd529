//! Resolving the names after FROM: common table expressions, tables, saved queries and files.

use std::{ops::ControlFlow, path::PathBuf};

use datafusion::{
    common::TableReference,
    sql::{
        parser::Statement,
        sqlparser::ast::{
            self, Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Query, Select, Spanned, TableFactor,
            Value, VisitMut, VisitorMut, With,
        },
    },
};

use super::{
    diagnose::Fault,
    parameters::{Arguments, Bindings},
    refusals,
    saved::SavedQuery,
    session::Session,
    sources::Sources,
    syntax::{self, alias, normalized},
    tokens, using,
};
use crate::error::suggestion;

/// Saved queries that select from saved queries; more than this is a circle.
const MAX_NESTING: usize = 16;
const MAX_INLINED: usize = 256;

pub struct Rewriter<'a> {
    session: &'a Session,
    arguments: Arguments,
    /// The saved queries being expanded, outermost first.
    expanding: Vec<SavedQuery>,
    inlined: usize,
    /// Each visible common table expression: its name as written, and as planned.
    visible: Vec<(String, String)>,
    /// For each open query, its WITH clause and how many expressions were visible before it.
    scopes: Vec<(Option<With>, usize)>,
    pub files: Vec<PathBuf>,
    pub notes: Vec<String>,
    pub sources: Sources,
}

fn flow(outcome: Result<(), Fault>) -> ControlFlow<Fault> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl<'a> Rewriter<'a> {
    pub fn new(session: &'a Session, arguments: Arguments, within: &SavedQuery) -> Self {
        let (expanding, visible, scopes, files, notes, sources) = Default::default();
        let mut rewriter =
            Self { session, arguments, expanding, inlined: 0, visible, scopes, files, notes, sources };
        rewriter.begin(within.clone());
        rewriter
    }

    fn begin(&mut self, query: SavedQuery) {
        match &query.needs {
            Some(table) if self.session.catalog.table(table).is_some() => {
                self.sources.tables.push(table.clone())
            }
            Some(what) => self.sources.lack(what, &query),
            None => {}
        }
        self.expanding.push(query);
    }

    /// Ends the innermost saved query, whose comment has the last word on its columns.
    pub fn end(&mut self) {
        let columns = self.expanding.pop().unwrap_or_default().columns;
        self.sources.add_columns(columns.iter().map(|(name, doc)| (&**name, &**doc)));
    }

    pub fn rewrite(&mut self, node: &mut impl VisitMut) -> Result<(), Fault> {
        node.visit(self).break_value().map_or(Ok(()), Err)
    }

    fn resolve(&mut self, factor: &mut TableFactor) -> Result<(), Fault> {
        let TableFactor::Table { name, alias: own_alias, args, .. } = factor else { return Ok(()) };
        let parts: Vec<Ident> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
        let (Some(last), span) = (parts.last().cloned(), name.span()) else { return Ok(()) };
        let full_name = parts.iter().map(normalized).collect::<Vec<_>>().join(".");
        let reference = if parts.len() == 1 {
            TableReference::bare(&*full_name)
        } else {
            TableReference::parse_str(&name.to_string())
        };

        if let Some((_, planned)) = self.visible.iter().rfind(|(written, _)| *written == full_name) {
            *name = ObjectName::from(vec![Ident::with_quote('"', planned)]);
            own_alias.get_or_insert(alias(last));
            return Ok(());
        }
        if self.session.has_relation(&reference, args.is_some()) {
            let columns = self.session.catalog.table(&full_name).into_iter().flat_map(|table| &table.columns);
            self.sources.add_columns(columns.map(|column| (&*column.name, &*column.doc)));
            self.sources.tables.push(full_name);
            return Ok(());
        }
        let subquery = if let Some(query) = self.session.library.find(&full_name) {
            let given = args.iter().flat_map(|args| &args.args).map(argument).collect::<Option<Vec<_>>>();
            let given = given.ok_or_else(|| {
                Fault::at(
                    span,
                    format!("give a saved query its parameters by name, as in {full_name}(name => 'value')"),
                )
            })?;
            self.expand(query?, given.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
                .map_err(|fault| fault.or_at(span))?
        } else if let Some(empty) = self.unrecorded(&full_name) {
            empty?
        } else if parts.len() == 1 && last.quote_style.is_some() && last.value.contains(['.', '/']) {
            self.files.push(last.value.into());
            return Ok(());
        } else {
            return Err(Fault::at(span, self.explain_absence(&parts, &full_name)));
        };
        *factor = TableFactor::Derived {
            lateral: false,
            subquery,
            alias: own_alias.take().or(Some(alias(last))),
            sample: None,
        };
        Ok(())
    }

    fn explain_absence(&self, parts: &[Ident], name: &str) -> String {
        let tables = self.session.relation_names();
        let in_system =
            tables.iter().find(|table| table.split_once('.').is_some_and(|(_, bare)| bare == name));
        let hint =
            in_system.map_or_else(|| suggestion(name, &tables), |table| format!("; did you mean {table}?"));
        match parts {
            [system, event] if !["csv", "parquet", "tsv"].contains(&&*normalized(event)) => {
                let event = format!("{}:{}", system.value, event.value);
                let doubt = if self.session.catalog.is_damaged() {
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

    fn expand(&mut self, query: SavedQuery, given: Arguments) -> Result<Box<Query>, Fault> {
        self.inlined += 1;
        if self.expanding.len() >= MAX_NESTING || self.inlined > MAX_INLINED {
            return Err(Fault::new(format!(
                "the saved query {} selects from itself, or from too many others",
                query.name
            )));
        }
        query.check(&given)?;
        let mut arguments = self.arguments.clone();
        arguments.extend(given);
        let bindings = Bindings::new(&query.parameters, &arguments, &self.session.catalog)?;
        self.notes.extend(bindings.notes.iter().cloned());
        let mut subquery =
            select(&query.statement()?.text, &bindings).map_err(|fault| fault.inside(&query.file))?;
        let outer = std::mem::replace(&mut self.arguments, arguments);
        self.begin(query);
        self.rewrite(&mut subquery)?;
        self.end();
        self.arguments = outer;
        Ok(subquery)
    }

    /// An empty stand-in for a tracepoint that the saved query being expanded can do without.
    fn unrecorded(&mut self, table: &str) -> Option<Result<Box<Query>, Fault>> {
        let query = self.expanding.last()?;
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
        let columns: Vec<_> = columns.map(|(name, kind)| format!("cast(null as {kind}) as {name}")).collect();
        Some(select(&format!("select {} where false", columns.join(", ")), &Bindings::default()))
    }

    /// Visits each expression with those before it in view. DataFusion refuses a name that an outer one has.
    fn enter(&mut self, with: &mut With) -> Result<(), Fault> {
        for table in &mut with.cte_tables {
            let written = normalized(&table.alias.name);
            let planned = match self.visible.iter().any(|(_, planned)| *planned == written) {
                true => format!("{written} {}", self.visible.len()),
                false => written.clone(),
            };
            table.alias.name = Ident::with_quote('"', &planned);
            self.visible.extend(with.recursive.then(|| (written.clone(), planned.clone())));
            self.rewrite(&mut table.query)?;
            self.visible.push((written, planned));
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

/// `name => value`, with the value as text, or `None` for NULL.
fn argument(argument: &FunctionArg) -> Option<(String, Option<String>)> {
    let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = argument else { return None };
    let text = match value {
        Expr::Value(literal) if literal.value == Value::Null => None,
        Expr::Value(literal) => literal.value.clone().into_string().or_else(|| Some(literal.to_string())),
        other => Some(other.to_string()),
    };
    Some((name.value.to_lowercase(), text))
}

impl VisitorMut for Rewriter<'_> {
    type Break = Fault;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Fault> {
        flow(refusals::check_set_operations(&query.body))?;
        let (mut with, visible) = (query.with.take(), self.visible.len());
        flow(with.as_mut().map_or(Ok(()), |with| self.enter(with)))?;
        self.scopes.push((with, visible));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Fault> {
        let (with, visible) = self.scopes.pop().unwrap_or_default();
        self.visible.truncate(visible);
        query.with = with;
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Fault> {
        syntax::name_columns(select);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Fault> {
        self.sources.follow_aliases(select);
        syntax::inline_windows(select);
        flow(using::resolve(select))
    }

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<Fault> {
        // All that a user creates is temporary.
        match statement {
            ast::Statement::CreateTable(table) => table.temporary = false,
            ast::Statement::CreateView(view) => view.temporary = false,
            _ => {}
        }
        flow(refusals::check_statement(statement))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        syntax::regroup_as_in_c(expr);
        flow(refusals::check_disjunction(expr))
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Fault> {
        flow(refusals::check_relation(factor).and_then(|()| self.resolve(factor)))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        syntax::rewrite(expr);
        ControlFlow::Continue(())
    }
}
