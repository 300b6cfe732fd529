//! Making and taking apart nodes of the syntax tree.

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    LambdaFunction, LambdaFunctionParameter, LambdaSyntax, ObjectName, OneOrManyWithParens, Query,
    TableAlias, TableFactor, Value,
};

pub fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub fn column(name: &str) -> Expr {
    Expr::Identifier(quoted(name))
}

pub fn text(value: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(value.into()))
}

pub fn as_text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => Some(text),
        _ => None,
    }
}

pub fn derived(subquery: Box<Query>, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived {
        lateral: false,
        subquery,
        alias,
        sample: None,
    }
}

pub fn unnamed(arguments: Vec<Expr>) -> Vec<FunctionArg> {
    let unnamed = |argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument));
    arguments.into_iter().map(unnamed).collect()
}

pub fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: unnamed(arguments),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub fn lambda(names: &[Ident], body: Expr) -> Expr {
    let parameter = |name: &Ident| LambdaFunctionParameter {
        name: name.clone(),
        data_type: None,
    };
    Expr::Lambda(LambdaFunction {
        params: OneOrManyWithParens::Many(names.iter().map(parameter).collect()),
        body: Box::new(body),
        syntax: LambdaSyntax::Arrow,
    })
}

/// The arguments that have no name.
pub fn arguments_of(call: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &call.args else {
        return Vec::new();
    };
    list.args
        .iter()
        .filter_map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
            _ => None,
        })
        .collect()
}

/// `expr`, in brackets unless it needs none beside an operator.
pub fn operand(expr: Expr) -> Expr {
    use Expr::*;
    match expr {
        Identifier(_)
        | CompoundIdentifier(_)
        | Value(_)
        | Function(_)
        | Nested(_)
        | Lambda(_)
        | Array(_) => expr,
        other => Nested(Box::new(other)),
    }
}
