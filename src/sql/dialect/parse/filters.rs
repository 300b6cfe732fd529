//! Puts the conditions of the filters that are set in the place of `$filters`, or of `$filters(time, cpu)`.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::grammar::is_word;
use crate::sql::{
    saved::{
        filters::{PLACEHOLDER, names},
        parameters::Bindings,
    },
    text::{diagnose::Fault, script::tokenize},
};

pub fn spell_out(
    tokens: Vec<TokenWithSpan>,
    bindings: &Bindings,
) -> Result<Vec<TokenWithSpan>, Fault> {
    let Some(conditions) = &bindings.filter_conditions else {
        return Ok(tokens);
    };
    let (mut spelled, mut rest) = (Vec::new(), tokens.into_iter().peekable());
    while let Some(token) = rest.next() {
        if !matches!(&token.token, Token::Placeholder(name) if name[1..].eq_ignore_ascii_case(PLACEHOLDER))
        {
            spelled.push(token);
            continue;
        }
        let chosen: Option<Vec<_>> = rest.next_if(|next| next.token == Token::LParen).map(|_| {
            rest.by_ref()
                .take_while(|next| next.token != Token::RParen)
                .collect()
        });
        let is_known = |name: &TokenWithSpan| {
            name.token == Token::Comma || names().any(|filter| is_word(&name.token, filter))
        };
        if let Some(name) = chosen.iter().flatten().find(|name| !is_known(name)) {
            let message =
                format!("there is no filter {name}; write time, pid, tid, comm, cpu or event");
            return Err(Fault::at(name.span, message));
        }
        let is_chosen = |filter| {
            chosen
                .as_ref()
                .is_none_or(|chosen| chosen.iter().any(|name| is_word(&name.token, filter)))
        };
        let wanted = conditions.iter().filter(|(filter, _)| is_chosen(filter));
        let wanted: Vec<_> = wanted.map(|(_, condition)| &**condition).collect();
        let sql = if wanted.is_empty() {
            "true".into()
        } else {
            format!("({})", wanted.join(" and "))
        };
        let ours = tokenize(&sql).0.into_iter();
        spelled.extend(ours.map(|new| TokenWithSpan::new(new.token, token.span)));
    }
    Ok(spelled)
}
