//! The parser's generic dialect, with lambdas, ORDER BY ALL, GLOB and list comprehensions.

use std::any::TypeId;

use datafusion::sql::sqlparser::{
    ast::{BinaryOperator, Expr, Ident, UnaryOperator},
    dialect::{Dialect, GenericDialect, Precedence},
    keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS},
    parser::{Parser, ParserError},
    tokenizer::Token,
};

use super::nodes::{call, lambda, text};

#[derive(Debug)]
pub struct Grammar;

/// A dialect cannot inherit, so this lists all that the generic one turns on.
macro_rules! as_generic {
    ($($flag:ident)*) => {
        $(fn $flag(&self) -> bool {
            GenericDialect.$flag()
        })*
    };
}

/// The operator that GLOB is parsed as.
pub const GLOB: &str = "GLOB";

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    fn supports_lambda_functions(&self) -> bool {
        true
    }

    fn supports_order_by_all(&self) -> bool {
        true
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        glob_ahead(parser).map(|_| Ok(self.prec_value(Precedence::Like)))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        text: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        let is_negated = glob_ahead(parser)?;
        (0..=usize::from(is_negated)).for_each(|_| parser.advance_token());
        Some(parser.parse_subexpr(precedence).map(|pattern| {
            let test = Expr::BinaryOp {
                left: Box::new(text.clone()),
                op: BinaryOperator::Custom(GLOB.into()),
                right: Box::new(pattern),
            };
            match is_negated {
                true => Expr::UnaryOp {
                    op: UnaryOperator::Not,
                    expr: Box::new(test),
                },
                false => test,
            }
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        is_comprehension_ahead(parser).then(|| comprehension(parser))
    }

    as_generic! {
        supports_unicode_string_literal supports_partition_by_after_order_by
        supports_array_join_syntax supports_group_by_expr supports_group_by_with_modifier
        supports_left_associative_joins_without_parens supports_connect_by supports_match_recognize
        supports_pipe_operator supports_start_transaction_modifier
        supports_window_function_null_treatment_arg supports_dictionary_syntax
        supports_window_clause_named_window_reference supports_parenthesized_set_variables
        supports_select_wildcard_except support_map_literal_syntax allow_extract_custom
        allow_extract_single_quotes supports_extract_comma_syntax
        supports_create_view_comment_syntax supports_parens_around_table_factor
        supports_values_as_table_factor supports_create_index_with_clause
        supports_explain_with_utility_options supports_limit_comma supports_update_order_by
        supports_from_first_select supports_projection_trailing_commas
        supports_asc_desc_in_column_definition supports_try_convert supports_bitwise_shift_operators
        supports_comment_on supports_load_extension supports_named_fn_args_with_assignment_operator
        supports_struct_literal supports_empty_projections supports_nested_comments
        supports_multiline_comment_hints supports_user_host_grantee supports_string_escape_constant
        supports_array_typedef_with_brackets supports_match_against supports_set_names
        supports_comma_separated_set_assignments supports_filter_during_aggregation
        supports_select_wildcard_exclude supports_data_type_signed_suffix supports_interval_options
        supports_quote_delimited_string supports_select_wildcard_replace
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_optimize_table
        supports_install supports_detach supports_prewhere supports_with_fill supports_limit_by
        supports_interpolate supports_settings supports_select_format
        supports_comment_optimizer_hint supports_constraint_keyword_without_name
        supports_key_column_option supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_xml_expressions
    }
}

pub fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// If GLOB comes next, whether it follows NOT. Without a pattern after it, the word is an alias.
fn glob_ahead(parser: &Parser) -> Option<bool> {
    let ahead = |count| &parser.peek_nth_token_ref(count).token;
    let is_negated = is_word(ahead(0), "not");
    let place = usize::from(is_negated);
    let has_pattern = || match ahead(place + 1) {
        Token::Word(word) => !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword),
        other => matches!(other, Token::SingleQuotedString(_) | Token::LParen),
    };
    (is_word(ahead(place), GLOB) && has_pattern()).then_some(is_negated)
}

/// Whether a square bracket opens whose first item ends at FOR.
fn is_comprehension_ahead(parser: &Parser) -> bool {
    if parser.peek_token_ref().token != Token::LBracket {
        return false;
    }
    let mut depth = 0;
    for place in parser.index().. {
        match &parser.token_at(place).token {
            Token::LBracket | Token::LParen => depth += 1,
            Token::RBracket | Token::RParen if depth > 1 => depth -= 1,
            Token::RBracket | Token::RParen | Token::EOF => break,
            Token::Comma if depth == 1 => break,
            token if depth == 1 && is_word(token, "for") => return true,
            _ => {}
        }
    }
    false
}

/// `[value for item, place in list if condition]`, as calls with lambdas.
fn comprehension(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.expect_token(&Token::LBracket)?;
    let value = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::FOR)?;
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_keyword_is(Keyword::IN)?;
    let list = parser.parse_expr()?;
    let condition = parser
        .parse_keyword(Keyword::IF)
        .then(|| parser.parse_expr())
        .transpose()?;
    parser.expect_token(&Token::RBracket)?;
    let each =
        |function, list, names: &[Ident], body| call(function, vec![list, lambda(names, body)]);
    Ok(match condition {
        None => each("list_transform", list, &names, value),
        Some(condition) if names.len() == 1 => each(
            "list_transform",
            each("list_filter", list, &names, condition),
            &names,
            value,
        ),
        // Places count in the whole list, so the values are worked out before any is left out.
        Some(condition) => {
            let member = |name| {
                call(
                    "get_field",
                    vec![Expr::Identifier(names[0].clone()), text(name)],
                )
            };
            let pairs = each(
                "list_transform",
                list,
                &names,
                call("struct", vec![condition, value]),
            );
            each(
                "list_transform",
                each("list_filter", pairs, &names[..1], member("c0")),
                &names[..1],
                member("c1"),
            )
        }
    })
}
