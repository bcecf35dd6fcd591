//! glTF lets an integer be written as `2.0` or `2e0`, which serde takes only for a float.

/// The same JSON with whole numbers in digits alone, padded so that errors keep their columns.
pub(super) fn respell(json: &str) -> String {
    let is_in_number = |c: char| c.is_ascii_digit() || "+-.eE".contains(c);
    let mut plain = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(start) = rest.find(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) {
        plain += &rest[..start];
        rest = &rest[start..];
        let length = match rest.strip_prefix('"') {
            Some(string) => 1 + string_length(string),
            None => rest.find(|c| !is_in_number(c)).unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        match token.parse::<f64>() {
            Ok(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
                let digits = number.to_string();
                plain += &digits;
                plain.extend(std::iter::repeat_n(' ', length.saturating_sub(digits.len())));
            }
            _ => plain += token,
        }
    }
    plain + rest
}

/// The bytes up to and with the closing quote.
fn string_length(string: &str) -> usize {
    let is_escaped =
        |at: usize| string[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
    let mut quotes = string.match_indices('"').map(|(at, _)| at);
    quotes.find(|&at| !is_escaped(at)).map_or(string.len(), |at| at + 1)
}
