//! DuckDB's forms that the parser lacks, respelled as forms that it has and that mean nothing else here.
//!
//! | written | parsed as |
//! | --- | --- |
//! | `FROM t WHERE …` | `SELECT * FROM t WHERE …` |
//! | `ASOF LEFT JOIN` | `GLOBAL LEFT JOIN` |
//! | `SUMMARIZE t` | `SELECT * FROM "summary of"((FROM t))` |
//! | `PIVOT t ON a USING f GROUP BY g` | `SELECT f FROM t GROUP BY g CLUSTER BY "pivot on", a` |
//! | `t PIVOT (f FOR a IN (…) GROUP BY g)` | `t PIVOT (f FOR a IN (…) DEFAULT ON NULL ([g]))` |
//! | `AS MATERIALIZED (q)` | `AS (SELECT * FROM (q) AS "materialized rows N")` |
//! | `CREATE FUNCTION`, `DROP MACRO` | `CREATE MACRO`, `DROP FUNCTION` |

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::grammar::is_word;
use crate::sql::text::script::{is_space, tokenize};

pub const SUMMARY_OF: &str = "summary of";
pub const MATERIALIZED: &str = "materialized rows";
pub const PIVOT_ON: &str = "pivot on";

type Tokens = [TokenWithSpan];

pub fn respell(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    tokens.retain(|token| !is_space(token));
    respell_macro(&mut tokens);
    // From the end, so that an inner form is done before the one around it.
    for at in (0..tokens.len()).rev() {
        let starts_join = || is_any(&tokens, at + 1, &["join", "left", "inner", "right", "full"]);
        if is_any(&tokens, at, &["global"]) && starts_join() {
            tokens[at].token = Token::make_word("global", Some('"'));
        } else if is_any(&tokens, at, &["asof"]) && starts_join() && !needs_name(&tokens[..at]) {
            tokens[at].token = Token::make_keyword("GLOBAL");
        } else if is_any(&tokens, at, &["from"]) && lacks_select(&tokens, at) {
            tokens.splice(at..at, ours("select *", &tokens[at]));
        } else if is_any(&tokens, at, &["as"]) {
            respell_materialized(&mut tokens, at + 1);
        } else if is_any(&tokens, at, &["summarize", "pivot"]) {
            let end = at
                + 1
                + outermost(&tokens[at + 1..])
                    .last()
                    .map_or(0, |last| last + 1);
            let (word, rest) = (&tokens[at], &tokens[at + 1..end]);
            let respelled = match (is_word(&word.token, "pivot"), starts_query(&tokens[..at])) {
                (true, true) => pivot(word, rest),
                (true, false) => grouped_pivot(word, rest),
                (false, true) => summary(word, rest),
                (false, false) => None,
            };
            respelled
                .into_iter()
                .for_each(|new| _ = tokens.splice(at..end, new));
        }
    }
    tokens
}

fn respell_materialized(tokens: &mut Vec<TokenWithSpan>, at: usize) {
    let is_denied = is_any(tokens, at, &["not"]);
    let open = at + usize::from(is_denied) + 1;
    let starts_select = is_any(tokens, open + 1, &["select", "with", "values"])
        || tokens
            .get(open + 1)
            .is_some_and(|next| next.token == Token::LParen);
    if !is_any(tokens, open - 1, &["materialized"])
        || !starts_select
        || tokens[open].token != Token::LParen
    {
        return;
    }
    let inner = outermost(&tokens[open + 1..])
        .last()
        .map_or(0, |last| last + 1);
    let (word, end) = (
        tokens[open - 1].clone(),
        (open + inner + 2).min(tokens.len()),
    );
    // A recursion must stay a union.
    if !is_denied && !(0..at).any(|before| is_any(tokens, before, &["recursive"])) {
        tokens.splice(
            end..end,
            ours(&format!(r#"as "{MATERIALIZED} {at}")"#), &word),
        );
        tokens.splice(open..open, ours("(select * from", &word));
    }
    tokens.drain(at..open);
}

fn is_any(tokens: &Tokens, at: usize, words: &[&str]) -> bool {
    tokens
        .get(at)
        .is_some_and(|token| words.iter().any(|word| is_word(&token.token, word)))
}

/// Whether a name must follow these tokens.
fn needs_name(before: &Tokens) -> bool {
    before.last().is_some_and(|last| {
        matches!(last.token, Token::Period | Token::Comma | Token::Eq)
            || is_any(before, before.len() - 1, &["from", "join", "as"])
    })
}

/// Tokens of ours, which point at the user's `word`.
fn ours(sql: &str, word: &TokenWithSpan) -> Vec<TokenWithSpan> {
    let tokens = tokenize(sql).0.into_iter().filter(|token| !is_space(token));
    tokens
        .map(|token| TokenWithSpan::new(token.token, word.span))
        .collect()
}

/// The places of the tokens outside any brackets, those brackets included, up to one that closes without having opened.
fn outermost(tokens: &Tokens) -> impl Iterator<Item = usize> {
    let depths = tokens.iter().scan(0, |depth, token| {
        *depth -= i32::from(matches!(token.token, Token::RParen | Token::RBracket));
        let own = *depth;
        *depth += i32::from(matches!(token.token, Token::LParen | Token::LBracket));
        (own >= 0).then_some(own)
    });
    depths
        .enumerate()
        .filter(|(_, depth)| *depth == 0)
        .map(|(at, _)| at)
}

fn find(tokens: &Tokens, words: &[&str]) -> Option<usize> {
    outermost(tokens).find(|&at| is_any(tokens, at, words))
}

/// Whether a query can begin after these tokens: in a bracket, a statement or a definition, or after a WITH clause.
fn starts_query(before: &Tokens) -> bool {
    let mut depth = 0;
    let bracket = before.iter().rposition(|token| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        depth > 0
    });
    let own = &before[bracket.map_or(0, |at| at + 1)..];
    let follows_with =
        || find(own, &["with"]).is_some() && own[own.len() - 1].token == Token::RParen;
    find(own, &["select", "from"]).is_none()
        && (own.is_empty()
            || is_any(
                own,
                own.len() - 1,
                &["as", "table", "explain", "analyze", "verbose"],
            )
            || follows_with())
}

/// Whether the FROM at this place starts a query, and no SELECT follows it.
fn lacks_select(tokens: &Tokens, at: usize) -> bool {
    const SET_OPERATORS: [&str; 3] = ["union", "except", "intersect"];
    let (before, rest) = tokens.split_at(at);
    let is_quantifier = |place: &usize| is_any(tokens, *place, &["all", "distinct", "by", "name"]);
    let operator = (0..at).rfind(|place| !is_quantifier(place));
    let follows_operator = operator.is_some_and(|place| is_any(tokens, place, &SET_OPERATORS));
    (follows_operator || starts_query(before))
        && find(
            &rest[..find(rest, &SET_OPERATORS).unwrap_or(rest.len())],
            &["select"],
        )
        .is_none_or(|select| matches!(rest[select - 1].token, Token::VerticalBarRightAngleBracket))
}

fn summary(word: &TokenWithSpan, rest: &Tokens) -> Option<Vec<TokenWithSpan>> {
    let from = match rest.first()?.token {
        _ if is_any(rest, 0, &["select", "from", "with", "values"]) => "",
        Token::Word(_) | Token::SingleQuotedString(_) | Token::LParen => "select * from",
        _ => return None,
    };
    let start = ours(&format!("select * from \"{SUMMARY_OF}\"(({from}"), word);
    Some([&start, rest, &ours("))", word)].concat())
}

fn pivot(word: &TokenWithSpan, rest: &Tokens) -> Option<Vec<TokenWithSpan>> {
    let (rest, tail) =
        rest.split_at(find(rest, &["order", "limit", "offset"]).unwrap_or(rest.len()));
    let (rest, groups) = rest.split_at(find(rest, &["group"]).unwrap_or(rest.len()));
    let (rest, using) = rest.split_at(find(rest, &["using"]).unwrap_or(rest.len()));
    let (source, on) = rest.split_at(find(rest, &["on"]).unwrap_or(rest.len()));
    if source.is_empty() || on.len() + using.len() + groups.len() == 0 {
        return None;
    }
    let ours = |sql| ours(sql, word);
    let marker = format!("cluster by \"{PIVOT_ON}\"");
    let parts: [&Tokens; 9] = [
        &ours("select"),
        &using
            .get(1..)
            .map_or_else(|| ours("count(*)"), <[_]>::to_vec),
        &ours("from"),
        source,
        groups,
        &ours(&marker),
        &ours(if on.is_empty() { "" } else { "," }),
        on.get(1..).unwrap_or_default(),
        tail,
    ];
    Some(parts.concat())
}

fn grouped_pivot(word: &TokenWithSpan, rest: &Tokens) -> Option<Vec<TokenWithSpan>> {
    let close = outermost(rest)
        .nth(1)
        .filter(|_| rest[0].token == Token::LParen)?;
    let group = 1 + find(&rest[1..close], &["group"])?;
    let parts: [&Tokens; 6] = [
        std::slice::from_ref(word),
        &rest[..group],
        &ours("default on null ([", word),
        rest.get(group + 2..close)?,
        &ours("])", word),
        &rest[close..],
    ];
    Some(parts.concat())
}

fn respell_macro(tokens: &mut Vec<TokenWithSpan>) {
    let is_modifier = |at: &usize| is_any(tokens, *at, &["or", "replace", "temp", "temporary"]);
    let at = 1 + (1..).take_while(is_modifier).count();
    if is_any(tokens, 0, &["create"]) && is_any(tokens, at, &["function"]) {
        tokens[at].token = Token::make_keyword("MACRO");
    } else if is_any(tokens, 0, &["drop"]) && is_any(tokens, 1, &["macro"]) {
        tokens[1].token = Token::make_keyword("FUNCTION");
        if is_any(tokens, 2, &["table"]) {
            tokens.remove(2);
        }
    }
}
