//! Words that came from outside.

use std::fmt;

use serde::{Deserialize, Serialize};

const MAX_CHARS: usize = 1000;

/// One line of bounded length that is safe to show in a terminal, a log or a notice.
///
/// Every way of making one, reading it from storage included, replaces the characters that move a
/// cursor, break a line or reverse the direction of text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Text(String);

impl Text {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether a terminal would act on it, and not just show it.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

impl From<&str> for Text {
    fn from(raw: &str) -> Self {
        raw.to_owned().into()
    }
}

impl From<String> for Text {
    fn from(raw: String) -> Self {
        // A sweep reads several for each secret, and nearly all are plain.
        if raw.len() <= MAX_CHARS && raw.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Self(raw);
        }
        let mut chars = raw.chars().map(|c| if is_active(c) { ' ' } else { c });
        let mut line: String = chars.by_ref().take(MAX_CHARS).collect();
        if chars.next().is_some() {
            line.pop();
            line.push('…');
        }
        Self(line)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_do_not_survive_storage() {
        let text: Text = serde_json::from_str(r#""é\u001b[2J\nb\u202ec""#).unwrap();
        assert_eq!(text.as_str(), "é [2J b c");
    }

    #[test]
    fn long_text_is_cut_once() {
        for letter in ["é", "e"] {
            let once = Text::from(letter.repeat(5000));
            assert_eq!(once.as_str().chars().count(), MAX_CHARS);
            assert!(once.as_str().ends_with('…'));
            assert_eq!(Text::from(once.as_str()), once);
        }
    }
}
