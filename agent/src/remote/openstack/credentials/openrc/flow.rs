//! Whether bash would run a command, as far as that can be told without running any.

use std::ops::Not;
use std::path::Path;

/// In this order, `min` is "and", and `max` is "or".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Maybe {
    No,
    Unknown,
    Yes,
}

impl Not for Maybe {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Unknown => Self::Unknown,
            Self::Yes => Self::No,
        }
    }
}

impl From<bool> for Maybe {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

struct Block {
    is_subshell: bool,
    runs: Maybe,
    /// Whether an `if` gets as far as its next branch.
    goes_on: Maybe,
}

pub struct Flow {
    blocks: Vec<Block>,
    /// What came before the present command, and whether that succeeded.
    separator: &'static str,
    succeeded: Maybe,
    /// Whether the next `{` opens a function, which may or may not be called.
    in_function_head: bool,
}

impl Flow {
    pub fn new() -> Self {
        Self { blocks: Vec::new(), separator: "\n", succeeded: Maybe::Yes, in_function_head: false }
    }

    pub fn depth(&self) -> usize {
        self.blocks.len()
    }

    pub fn runs(&self) -> Maybe {
        let gate = match self.separator {
            "&&" => self.succeeded,
            "||" => !self.succeeded,
            // The rest of a pipeline cannot change the script's variables.
            "|" => Maybe::No,
            _ => Maybe::Yes,
        };
        self.blocks.last().map_or(gate, |block| block.runs.min(gate))
    }

    /// Takes in `word` if it is a keyword.
    pub fn keyword(&mut self, word: &str) -> bool {
        match (word, self.blocks.last_mut()) {
            ("{", _) if self.in_function_head => self.open(Maybe::Unknown, false),
            ("if" | "{", _) => self.open(Maybe::Yes, false),
            ("for" | "while" | "until" | "case" | "select", _) => self.open(Maybe::Unknown, false),
            ("then", Some(block)) => {
                block.runs = block.goes_on.min(self.succeeded);
                block.goes_on = block.goes_on.min(!self.succeeded);
            }
            ("elif" | "else", Some(block)) => block.runs = block.goes_on,
            ("fi" | "done" | "esac" | "}", _) => drop(self.blocks.pop()),
            ("function", _) => self.in_function_head = true,
            ("do", _) => {}
            _ => return false,
        }
        true
    }

    /// Ends a command. `outcome` is `None` for an empty one.
    pub fn finish(&mut self, outcome: Option<Maybe>, separator: &'static str) {
        self.succeeded = match (self.separator, outcome) {
            // A list goes on over the line end after its `&&`.
            ("&&" | "||" | "|", None) if separator == "\n" => return,
            (_, None) => self.succeeded,
            ("&&", Some(outcome)) => self.succeeded.min(outcome),
            ("||", Some(outcome)) => self.succeeded.max(outcome),
            ("|", _) => Maybe::Unknown,
            (_, Some(outcome)) => outcome,
        };
        let ends_function_head = self.separator == "(" && outcome.is_none();
        match separator {
            "(" => self.open(Maybe::No, true),
            // Any other `)` ends a pattern of a `case`.
            ")" if self.blocks.pop_if(|block| block.is_subshell).is_some() => {
                (self.succeeded, self.in_function_head) = (Maybe::Unknown, ends_function_head);
            }
            _ => {}
        }
        self.separator = separator;
    }

    fn open(&mut self, runs: Maybe, is_subshell: bool) {
        let runs = runs.min(self.runs());
        self.blocks.push(Block { is_subshell, runs, goes_on: runs });
        (self.separator, self.in_function_head) = ("\n", false);
    }
}

/// The outcome of `test`, for the tests that credential files use.
pub fn test(arguments: &[&str]) -> Maybe {
    let is_pattern = |text: &str| text.contains(['*', '?', '[']);
    match *arguments {
        [] => Maybe::No,
        [text] | ["-n", text] => (!text.is_empty()).into(),
        ["-z", text] => text.is_empty().into(),
        ["-e" | "-f" | "-r", path] if path.starts_with('/') => Path::new(path).exists().into(),
        [left, "=" | "==", right] if !is_pattern(right) => (left == right).into(),
        [left, "!=", right] if !is_pattern(right) => (left != right).into(),
        ["!", first, ref rest @ ..] if first != "!" && rest.len() < 3 => !test(&arguments[1..]),
        _ => Maybe::Unknown,
    }
}
