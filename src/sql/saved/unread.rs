//! A parameter that nothing reads is most likely misspelled, and the result would be unfiltered.

use super::{
    library::{Library, SavedQuery},
    values::{Arguments, Value},
};
use crate::{
    error::{Error, Result},
    names::suggestion,
    sql::text::script,
};

/// Fails on an argument that neither `texts` nor the saved queries that they name can read.
pub fn refuse_unread(
    arguments: &Arguments,
    mut texts: Vec<String>,
    library: &Library,
) -> Result<()> {
    if arguments.is_empty() {
        return Ok(());
    }
    let (mut names, mut seen) = (Vec::new(), Vec::new());
    texts.extend(arguments.get("table").map(Value::to_string));
    while let Some(text) = texts.pop() {
        // A copy of a saved query declares parameters in its comment.
        let header = SavedQuery::parse("", "", &text);
        names.extend(header.iter().flat_map(SavedQuery::parameter_names));
        names.extend(script::placeholders(&text));
        for query in script::words(&text).filter_map(|word| library.find(&word)?.ok()) {
            if !seen.contains(&query.name) {
                names.extend(query.parameter_names());
                seen.push(query.name);
                texts.push(query.text);
            }
        }
    }
    let Some(wrong) = arguments.keys().find(|name| !names.contains(name)) else {
        return Ok(());
    };
    Err(Error::usage(format!(
        "nothing here has a parameter {wrong}{}",
        suggestion(wrong, &names)
    )))
}
