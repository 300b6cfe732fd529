//! Java methods as JVMTI agents name them: a class's descriptor, the method's name, and its descriptor.

/// `Lapp/Cart;total([BI)J` becomes `app.Cart.total(byte[], int)`.
pub fn demangle(name: &str) -> Option<String> {
    let (class, rest) = name.strip_prefix('L')?.split_once(';')?;
    let (method, rest) = rest.split_once('(')?;
    let (mut parameters, mut result) = rest.split_once(')')?;
    take_type(&mut result).filter(|_| result.is_empty())?;
    let mut types = Vec::new();
    while !parameters.is_empty() {
        types.push(take_type(&mut parameters)?);
    }
    // As in perf, `<init>` follows its class directly.
    let dot = if method.starts_with('<') { "" } else { "." };
    Some(format!(
        "{}{dot}{method}({})",
        class.replace('/', "."),
        types.join(", ")
    ))
}

fn take_type(text: &mut &str) -> Option<String> {
    let element = text.trim_start_matches('[');
    let brackets = "[]".repeat(text.len() - element.len());
    let (letter, rest) = element.split_at_checked(1)?;
    let (name, rest) = match letter {
        "L" => rest.split_once(';')?,
        "B" => ("byte", rest),
        "C" => ("char", rest),
        "D" => ("double", rest),
        "F" => ("float", rest),
        "I" => ("int", rest),
        "J" => ("long", rest),
        "S" => ("short", rest),
        "V" => ("void", rest),
        "Z" => ("boolean", rest),
        _ => return None,
    };
    *text = rest;
    Some(name.replace('/', ".") + &brackets)
}
