//! Rewrites before parsing: numbers as a C programmer writes them, and parameters as typed literals.

use std::{
    iter::{Cloned, Peekable},
    slice::Iter,
};

use datafusion::sql::{
    parser::{DFParserBuilder, Statement},
    sqlparser::{
        keywords::Keyword,
        tokenizer::{Span, Token, TokenWithSpan},
    },
};

use super::{
    filters, forms,
    grammar::{Grammar, is_word},
};
use crate::sql::{
    saved::{literals::duration, parameters::Bindings},
    text::{
        diagnose::Fault,
        script::{is_space, tokenize},
    },
};

/// Planning recurses once for each operator of a chain, and its time grows faster than the number of selects.
const MAX_OPERATORS: usize = 2000;
const MAX_RELATIONS: usize = 500;

type Rest<'a> = Peekable<Cloned<Iter<'a, TokenWithSpan>>>;

/// Parses one statement. With `is_shown` false, errors point nowhere, since the user did not type this text.
pub fn parse(text: &str, bindings: &Bindings, is_shown: bool) -> Result<Statement, Fault> {
    let (tokens, error) = tokenize(text);
    if let Some(error) = error {
        return Err(Fault::at(
            Span::new(error.location, error.location),
            error.message.to_lowercase(),
        ));
    }
    check_size(&tokens)?;
    let tokens = filters::spell_out(forms::respell(tokens), bindings)?;
    let tokens = guard_first_items(compare_with_event_sets(tokens, bindings)?);
    let defines_macro = tokens
        .iter()
        .take(5)
        .any(|token| is_word(&token.token, "macro"));
    let (mut rewritten, mut tokens) = (
        Vec::with_capacity(tokens.len()),
        tokens.iter().cloned().peekable(),
    );
    // For each open bracket, whether it has had a `=>`. `None` where that names no saved query's parameter.
    let mut has_arrow = Vec::<Option<bool>>::new();
    while let Some(TokenWithSpan { token, mut span }) = tokens.next() {
        match token {
            Token::LParen => {
                let is_macro = |name: &String| {
                    rewritten
                        .last()
                        .is_some_and(|last: &TokenWithSpan| is_word(&last.token, name))
                };
                let is_head = defines_macro && !rewritten.iter().any(|it| is_word(&it.token, "as"));
                has_arrow
                    .push((!is_head && !bindings.macro_names.iter().any(is_macro)).then_some(false))
            }
            Token::RParen => _ = has_arrow.pop(),
            Token::RArrow | Token::Assignment => has_arrow
                .last_mut()
                .into_iter()
                .flatten()
                .for_each(|flag| *flag = true),
            _ => {}
        }
        // `0xff` and `X'ff'` give the same token, and differ only in length.
        let is_c_style =
            |digits: &str| span.end.column == span.start.column + digits.len() as u64 + 2;
        let written = match &token {
            Token::HexStringLiteral(digits) if is_c_style(digits) => Some(format!("0x{digits}")),
            Token::Number(digits, _) => Some(digits.clone()),
            _ => None,
        };
        let earlier = || {
            rewritten
                .iter()
                .rev()
                .filter(|token| !is_space(token))
                .map(|token: &TokenWithSpan| &token.token)
        };
        // A saved query's argument stays as it was typed, since `1s` and `1000000000` are different times.
        let is_argument = |rest: &Rest| {
            matches!(earlier().next(), Some(Token::RArrow | Token::Assignment))
                && has_arrow.last() == Some(&Some(true))
                && rest
                    .clone()
                    .find(|next| !is_space(next))
                    .is_some_and(|next| matches!(next.token, Token::Comma | Token::RParen))
        };
        let in_context = |value: Vec<Token>, typed: &str| {
            let before = earlier().find(|token| **token != Token::Minus);
            let is_interval =
                matches!(before, Some(Token::Word(word)) if word.keyword == Keyword::INTERVAL);
            match (&value[..], duration(&typed.replace('_', "").to_lowercase())) {
                ([Token::Number(digits, _)], Some(nanoseconds))
                    if *digits == nanoseconds.to_string() =>
                {
                    match is_interval {
                        true => vec![Token::SingleQuotedString(format!(
                            "{nanoseconds} nanoseconds"
                        ))],
                        // Within an argument, the flag for long numbers marks a duration.
                        false => vec![Token::Number(
                            digits.clone(),
                            has_arrow.contains(&Some(true)),
                        )],
                    }
                }
                _ => value,
            }
        };
        let follows_table = || matches!(earlier().nth(1), Some(Token::Word(word)) if matches!(word.keyword, Keyword::FROM | Keyword::JOIN));
        let replacement = match (token, written) {
            (_, Some(mut written)) => {
                // The tokenizer ends a number before `_000`, `XFF` or `ms`, which would then be its alias.
                if let Some(rest) = tokens
                    .next_if(|next| matches!(&next.token, Token::Word(word) if word.quote_style.is_none() && next.span.start == span.end))
                {
                    written += &rest.to_string();
                    span.end = rest.span.end;
                }
                if is_argument(&tokens) {
                    vec![Token::SingleQuotedString(written)]
                } else {
                    in_context(number(&written, span)?, &written)
                }
            }
            // perf's own spelling of a tracepoint.
            (Token::Colon, _) if follows_table() => vec![Token::Period],
            (Token::Placeholder(name), _) => {
                let value = bindings
                    .tokens(&name, is_argument(&tokens))
                    .map_err(|message| Fault::at(span, message))?;
                in_context(value, bindings.typed(&name).unwrap_or_default())
            }
            (other, _) => vec![other],
        };
        rewritten.extend(
            replacement.into_iter().map(|token| {
                TokenWithSpan::new(token, if is_shown { span } else { Span::empty() })
            }),
        );
    }
    let mut statements = DFParserBuilder::new(rewritten)
        .with_dialect(&Grammar)
        .build()?
        .parse_statements()?;
    statements
        .pop_front()
        .filter(|_| statements.is_empty())
        .ok_or_else(|| Fault::new("exactly one statement is expected here"))
}

/// The parser takes `IN ((select …), 1)` for one subquery, so such a first item goes into `coalesce(…)`.
fn guard_first_items(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let visible: Vec<_> = tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| !is_space(token))
        .map(|(at, token)| (at, &token.token))
        .collect();
    let is_keyword = |token: &Token, keywords: &[Keyword]| matches!(token, Token::Word(word) if keywords.contains(&word.keyword));
    let mut insertions = Vec::new();
    for place in 0..visible.len() {
        if let [
            (_, first),
            (_, Token::LParen),
            (start, Token::LParen),
            (_, query),
            rest @ ..,
        ] = &visible[place..]
            && is_keyword(first, &[Keyword::IN])
            && is_keyword(query, &[Keyword::SELECT, Keyword::WITH])
        {
            let mut depth = 1;
            let mut after = rest.iter().skip_while(|(_, token)| {
                depth += i32::from(**token == Token::LParen) - i32::from(**token == Token::RParen);
                depth > 0
            });
            if let Some((end, Token::Comma)) = after.nth(1) {
                insertions.extend([
                    (*start, Token::make_word("coalesce", None)),
                    (*start, Token::LParen),
                    (*end, Token::RParen),
                ]);
            }
        }
    }
    insertions.sort_by_key(|(at, _)| *at);
    let mut tokens = tokens;
    for (at, token) in insertions.into_iter().rev() {
        tokens.insert(at, TokenWithSpan::new(token, tokens[at].span));
    }
    tokens
}

/// Where `$event` stands for several events, a comparison with it is one with any of them.
fn compare_with_event_sets(
    tokens: Vec<TokenWithSpan>,
    bindings: &Bindings,
) -> Result<Vec<TokenWithSpan>, Fault> {
    let set_of = |token: &TokenWithSpan| match &token.token {
        Token::Placeholder(name) => bindings.event_set(name),
        _ => None,
    };
    if !tokens.iter().any(|token| set_of(token).is_some()) {
        return Ok(tokens);
    }
    let is_comparison =
        |token: &TokenWithSpan| matches!(token.token, Token::Eq | Token::DoubleEq | Token::Neq);
    let is_in = |token: &TokenWithSpan| matches!(&token.token, Token::Word(word) if word.keyword == Keyword::IN);
    let mut rest = tokens
        .iter()
        .filter(|token| !is_space(token))
        .cloned()
        .peekable();
    // For each open bracket, whether it holds the list of an IN.
    let (mut rewritten, mut lists) = (Vec::<TokenWithSpan>::new(), Vec::new());
    while let Some(token) = rest.next() {
        match token.token {
            Token::LParen => lists.push(rewritten.last().is_some_and(is_in)),
            Token::RParen => _ = lists.pop(),
            _ => {}
        }
        let Some(names) = set_of(&token) else {
            rewritten.push(token);
            continue;
        };
        let is_item = lists.last() == Some(&true)
            && rewritten
                .last()
                .is_some_and(|before| matches!(before.token, Token::LParen | Token::Comma))
            && rest
                .peek()
                .is_some_and(|after| matches!(after.token, Token::RParen | Token::Comma));
        let is_keyword = |token: Option<&TokenWithSpan>, keywords: &[Keyword]| matches!(token.map(|token| &token.token), Some(Token::Word(word)) if keywords.contains(&word.keyword));
        let ahead: Vec<_> = rest.clone().take(3).collect();
        let is_before_call = matches!(&ahead[..], [first, _, third] if is_comparison(first) && third.token == Token::LParen);
        let is_matched = is_keyword(
            rewritten.last(),
            &[Keyword::LIKE, Keyword::ILIKE, Keyword::FROM],
        ) || (is_keyword(rewritten.last(), &[Keyword::WHEN])
            && is_keyword(ahead.first(), &[Keyword::THEN]));
        if is_before_call || is_matched {
            let message =
                format!("{token} stands for several events here; compare it as in event = {token}");
            return Err(Fault::at(token.span, message));
        }
        let comparison = rewritten
            .pop_if(|before| is_comparison(before))
            .or_else(|| {
                let comparison = rest.next_if(is_comparison)?;
                // The column follows, and must now come first.
                rewritten.extend(rest.next());
                while let Some(period) = rest.next_if(|next| next.token == Token::Period) {
                    rewritten.extend([period].into_iter().chain(rest.next()));
                }
                Some(comparison)
            });
        let replacement = match comparison {
            Some(comparison) => {
                let not = (comparison.token == Token::Neq).then(|| Token::make_keyword("NOT"));
                not.into_iter()
                    .chain([Token::make_keyword("IN"), Token::LParen])
                    .chain(names)
                    .chain([Token::RParen])
                    .collect()
            }
            None if is_item => names,
            None => vec![token.token],
        };
        rewritten.extend(
            replacement
                .into_iter()
                .map(|new| TokenWithSpan::new(new, token.span)),
        );
    }
    Ok(rewritten)
}

fn number(written: &str, span: Span) -> Result<Vec<Token>, Fault> {
    let digits = written.replace('_', "").to_lowercase();
    let value = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16)
            .ok()
            .map(|value| value.to_string()),
        None => duration(&digits)
            .map(|nanoseconds| nanoseconds.to_string())
            .or(digits.parse::<f64>().ok().map(|_| digits)),
    };
    let value = value.ok_or_else(|| {
        Fault::at(
            span,
            format!("{written} is not a number of at most 64 bits"),
        )
    })?;
    Ok(vec![Token::Number(value, false)])
}

fn check_size(tokens: &[TokenWithSpan]) -> Result<(), Fault> {
    // For each open bracket, the operators since its last comma.
    let (mut chains, mut operators, mut relations) = (vec![0], 0, 0);
    for token in tokens.iter().filter(|token| !is_space(token)) {
        let keyword = if let Token::Word(word) = &token.token {
            word.keyword
        } else {
            Keyword::NoKeyword
        };
        relations += usize::from(matches!(
            keyword,
            Keyword::SELECT | Keyword::JOIN | Keyword::UNION
        ));
        match &token.token {
            Token::LParen => chains.push(0),
            Token::RParen if chains.len() > 1 => operators -= chains.pop().unwrap_or(0),
            Token::Comma => operators -= chains.last_mut().map_or(0, std::mem::take),
            Token::Word(_)
                if !matches!(
                    keyword,
                    Keyword::AND
                        | Keyword::OR
                        | Keyword::IS
                        | Keyword::LIKE
                        | Keyword::IN
                        | Keyword::NOT
                ) => {}
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Period => {}
            _ => {
                operators += 1;
                chains.last_mut().into_iter().for_each(|chain| *chain += 1);
            }
        }
        if operators > MAX_OPERATORS {
            return Err(Fault::at(
                token.span,
                format!(
                    "an expression has more than the limit of {MAX_OPERATORS} operators; use IN or a join"
                ),
            ));
        }
        if relations > MAX_RELATIONS {
            return Err(Fault::at(
                token.span,
                format!(
                    "a statement has more than the limit of {MAX_RELATIONS} selects, unions and joins; split it"
                ),
            ));
        }
    }
    Ok(())
}
